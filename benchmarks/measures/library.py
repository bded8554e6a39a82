"""The Python estimators beside River's, on the same rows. Each trial has a process of its own."""

import gc
import multiprocessing
import os
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np
from river import reco, stats

from benchmarks.bench import Bench
from benchmarks.contender import memory_mb
from benchmarks.job import Job, draw_keys
from benchmarks.learners import PEERS, friedman, scaled_linear
from benchmarks.peers import tune_collector
from benchmarks.results import Figure
from learners.estimators import Factorization, Regressor, Variance
from learners.market.settings import DEFAULT_MODELS

COST = Figure("CPU µs/event", 2, "lower")
SMALL_COST = Figure("CPU µs/event over the first 1,000", 2, "lower")
RMSE = Figure("RMSE", 3)
CONTENDERS = ("driftline", "driftline-arrays", "river")
SMALL_ROWS, ITEMS = 1000, 1000


class Pair(NamedTuple):
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    rows: int
    task: str = "features"
    """Or "ratings", or a "series"."""
    needs_constant: bool = False


_BAYESIAN = PEERS["ridge"].make
_RATINGS = Pair(Factorization, partial(reco.BiasedMF, seed=0), 100_000, "ratings")
COUNTERPARTS = {
    "regression beside BayesianLinearRegression": Pair(Regressor, _BAYESIAN, 100_000, needs_constant=True),
    "regression beside scaled LinearRegression": Pair(Regressor, scaled_linear, 100_000),
    "neighbours": Pair(partial(Regressor, "knn"), PEERS["knn"].make, 5000),
    "regression forest": Pair(partial(Regressor, "forest"), PEERS["forest"].make, 3000),
    "factorization": _RATINGS,
}
BY_KIND = {
    "forecast": Pair(partial(Regressor, msgspec.to_builtins(list(DEFAULT_MODELS))), _BAYESIAN, 100_000),
    "risk": Pair(Variance, stats.EWVar, 300_000, "series"),
    "recommend": _RATINGS,
    "supervised": Pair(Regressor, scaled_linear, 100_000),
}


def _columns(pair: Pair, rows: int, keys: int | None) -> tuple[Any, Any, Any]:
    """Keys, inputs and labels. The keys of ratings are users, and their inputs items."""
    random = np.random.default_rng(1)
    who = draw_keys(random, rows, keys or 1000)
    if pair.task != "ratings":
        return who, *friedman(classes=False, rows=rows)
    items = random.integers(ITEMS, size=rows)
    leanings = random.normal(size=who.max() + 1)[who] + random.normal(size=ITEMS)[items]
    return who, items, (3 + 0.6 * (leanings + random.normal(size=rows))).round().clip(1, 5)


def _step(pair: Pair, name: str, keyed: bool) -> Callable[[list[Any]], list[float]]:
    """The loop that a user would write, with a new model. River needs one for each key."""
    model = pair.theirs() if name == "river" else pair.ours()
    models: defaultdict[int, Any] = defaultdict(pair.theirs)

    def loop(events: list[Any]) -> list[float]:
        predictions: list[float] = []
        keep = predictions.append
        if pair.task == "ratings":
            for user, item, y in events:
                keep(model.predict_one(user, item))
                model.learn_one(user, item, y)
        elif pair.task == "series" and name == "river":
            for key, _, y in events:
                keep((own := models[key]).get())
                own.update(y)
        elif pair.task == "series":
            for key, _, y in events:
                keep(model.get(key))
                model.update(y, key=key)
        elif not keyed:
            for _, x, y in events:
                keep(model.predict_one(x))
                model.learn_one(x, y)
        elif name == "river":
            for key, x, y in events:
                keep((own := models[key]).predict_one(x))
                own.learn_one(x, y)
        else:
            for key, x, y in events:
                keep(model.predict_one(x, key=key))
                model.learn_one(x, y, key=key)
        return predictions

    return loop


def _time(pair: Pair, name: str, rows: int, keys: int | None) -> tuple[float, float]:
    """CPU microseconds an event, and the RMSE. Making the inputs isn't timed."""
    who, x, y = _columns(pair, rows, keys)
    if name == "driftline-arrays":
        inputs = {"ratings": (who, x, y), "series": (y, who), "features": (x, y, who if keys else None)}[pair.task]
        run = partial(pair.ours().predict_learn, *inputs)
    else:
        lines = x.tolist()
        if pair.task == "features":
            constant = {"one": 1.0} if pair.needs_constant and name == "river" else {}
            names = [f"x{column}" for column in range(x.shape[1])]
            lines = [dict(zip(names, line, strict=True)) | constant for line in lines]
        run = partial(_step(pair, name, bool(keys)), list(zip(who.tolist(), lines, y.tolist(), strict=True)))
    gc.freeze()
    began = time.process_time()
    predictions = run()
    spent_s = time.process_time() - began
    return 1e6 * spent_s / rows, float(np.sqrt(np.mean((np.array(predictions, float) - y) ** 2)))


def _trial(title: str, name: str, rows: int, keys: int | None) -> tuple[dict[Figure, float], float]:
    pair = (COUNTERPARTS | BY_KIND)[title]
    tune_collector()
    _time(pair, name, 300, keys)  # Loads the kernels.
    small = {SMALL_COST: _time(pair, name, SMALL_ROWS, keys)[0]} if keys else {}
    cost_us, error = _time(pair, name, rows, keys)
    return {COST: cost_us, **(small or {RMSE: error})}, memory_mb(os.getpid())


def _compare(bench: Bench, case: str, title: str, rows: int, keys: int | None = None) -> None:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    for name in bench.turns(CONTENDERS if keys else ("driftline", "river")):
        with ProcessPoolExecutor(1, context) as process:
            bench.results.add(case, name, *process.submit(_trial, title, name, bench.scaled(rows), keys).result())


def calls(bench: Bench) -> None:
    for title, pair in COUNTERPARTS.items():
        _compare(bench, title, title, pair.rows)


def estimators(bench: Bench, job: Job, keys: int) -> None:
    _compare(bench, f"{job.kind} in Python, {keys:,} keys", job.kind, max(BY_KIND[job.kind].rows, keys * 3 // 2), keys)
