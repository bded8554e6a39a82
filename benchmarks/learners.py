"""Every learner beside River's counterpart: `python -m benchmarks learners` prints the tables as Markdown."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from river import dummy, ensemble, feature_extraction, forest, linear_model, naive_bayes, neighbors, optim, stats, tree
from river.preprocessing import StandardScaler

from learners.estimators import Classifier, Regressor
from learners.models import MODELS
from state.arrays import AnyArray, Floats2

ROWS = 50_000
ONE_BY_ONE_ROWS = 3000
PLUGIN_ROWS = 4000
RIVER_SECONDS = 2.5
_STRIDE = 250
_NAMES = [str(column) for column in range(10)]


class Peer(NamedTuple):
    title: str
    make: Callable[[], Any]
    classifies: bool = False
    needs_constant: bool = False
    """It has no intercept, so it gets a column of ones."""


def scaled(*steps: Callable[[], Any]) -> Callable[[], Any]:
    def make() -> Any:
        model: Any = StandardScaler()
        for step in steps:
            model |= step()
        return model

    return make


def _exact_knn() -> Any:
    return neighbors.KNNRegressor(engine=neighbors.LazySearch(window_size=1000))


scaled_linear = scaled(linear_model.LinearRegression)
_LASSO = Peer("LinearRegression, l1", scaled(partial(linear_model.LinearRegression, l1=0.001)))
_KNN = Peer("KNNRegressor, exact search", scaled(_exact_knn))
_SAMPLER = partial(feature_extraction.RBFSampler, gamma=0.5, n_components=10, seed=0)
_RBF = Peer("RBFSampler, LinearRegression", scaled(_SAMPLER, partial(linear_model.LinearRegression, optim.SGD(1e-3))))
PEERS = {
    "ridge": Peer("BayesianLinearRegression", linear_model.BayesianLinearRegression, needs_constant=True),
    "lasso": _LASSO,
    "elastic_net": _LASSO,
    "logistic": Peer("LogisticRegression", scaled(linear_model.LogisticRegression), True),
    "svm": Peer(
        "LogisticRegression, hinge", scaled(partial(linear_model.LogisticRegression, loss=optim.losses.Hinge())), True
    ),
    "rbf": _RBF,
    "network": _RBF,
    "knn": _KNN,
    "kernel_regression": _KNN,
    "local_linear": _KNN,
    "tree": Peer("HoeffdingTreeRegressor", scaled(tree.HoeffdingTreeRegressor)),
    "bagging": Peer(
        "BaggingRegressor", scaled(lambda: ensemble.BaggingRegressor(tree.HoeffdingTreeRegressor(), seed=0))
    ),
    "forest": Peer("ARFRegressor", scaled(partial(forest.ARFRegressor, seed=0))),
    "boosting": Peer("SGTRegressor", tree.SGTRegressor),
    "mean": Peer("StatisticRegressor", lambda: dummy.StatisticRegressor(stats.Mean())),
}
PLUGINS = {
    "preprocessing.StandardScaler | linear_model.LinearRegression": Peer("", scaled_linear),
    "naive_bayes.GaussianNB": Peer("", naive_bayes.GaussianNB, True),
    "tree.HoeffdingTreeRegressor": Peer("", tree.HoeffdingTreeRegressor),
}


def friedman(classes: bool, rows: int = ROWS) -> tuple[Floats2, AnyArray]:
    """Friedman #1; as classes, whether the label is above its median."""
    random = np.random.default_rng(1)
    x = random.random((rows, len(_NAMES)))
    a, b, c, d, e = x.T[:5]
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + random.normal(size=rows)
    return x, y > np.median(y) if classes else y


def error(predictions: Any, y: AnyArray) -> str:
    y = y[: len(predictions)]
    if y.dtype == np.bool_:
        return f"{np.mean(np.array(predictions, object) != y):.1%}"
    return f"{np.sqrt(np.mean((np.array(predictions, float) - y) ** 2)):.2f}"


def one_by_one(model: Any, x: Floats2, y: AnyArray, seconds: float = np.inf) -> tuple[list[Any], float]:
    """River's loop, until time is up: the predictions, and microseconds for each. Making the dicts isn't timed."""
    predictions, spent, names = [], 0.0, list(map(str, range(x.shape[1])))
    for start in range(0, len(y), _STRIDE):
        rows = [dict(zip(names, line, strict=True)) for line in x[start : start + _STRIDE].tolist()]
        events = list(zip(rows, y[start : start + _STRIDE].tolist(), strict=True))
        began = time.process_time()
        for features, label in events:
            predictions.append(model.predict_one(features))
            model.learn_one(features, label)
        spent += time.process_time() - began
        if spent > seconds:
            break
    return predictions, 1e6 * spent / len(predictions)


def through_arrays(model: Any, x: Floats2, y: AnyArray) -> tuple[Any, float]:
    model.predict_learn(x[:0], y[:0])  # Building the model is not part of the loop.
    began = time.process_time()
    predictions = model.predict_learn(x, y)
    spent = time.process_time() - began
    if predictions.ndim == 2:
        predictions = np.array(list(model.classes))[predictions.argmax(axis=1)]
    return predictions, 1e6 * spent / len(y)


def compare_learners() -> None:
    print("| Model | Error | Array µs | One by one µs | River | Rows | Our error | Its error | Its µs | Speed-up |")
    print("|---|--:|--:|--:|---|--:|--:|--:|--:|--:|")
    measured: dict[Peer, tuple[list[Any], float]] = {}
    for name in (name for name in MODELS if name != "river"):
        peer = PEERS.get(name)
        classifies = bool(peer and peer.classifies)
        x, y = friedman(classifies)
        make = partial(Classifier, name, max_classes=2) if classifies else partial(Regressor, name)
        through_arrays(make(), x[:100], y[:100])
        ours, array_us = through_arrays(make(), x, y)
        single_us = one_by_one(make(), x[:ONE_BY_ONE_ROWS], y[:ONE_BY_ONE_ROWS])[1]
        cells = [f"`{name}`", error(ours, y), f"{array_us:.2f}", f"{single_us:.1f}"]
        if peer:
            if peer not in measured:
                measured[peer] = one_by_one(
                    peer.make(), np.c_[x, np.ones(ROWS)] if peer.needs_constant else x, y, RIVER_SECONDS
                )
            theirs, river_us = measured[peer]
            cells += [peer.title, f"{len(theirs):,}", error(ours[: len(theirs)], y), error(theirs, y)]
            cells += [f"{river_us:.1f}", f"{river_us / array_us:.0f}x"]
        print("|", " | ".join(cells + [""] * (10 - len(cells))), "|", flush=True)


def _rivers_loop(peer: Peer, x: Floats2, y: AnyArray) -> float:
    """From the same arrays as the plug-in gets, asking for the same answers."""
    model = peer.make()
    predict = model.predict_proba_one if peer.classifies else model.predict_one
    began = time.process_time()
    for line, label in zip(x.tolist(), y.tolist(), strict=True):
        features = dict(zip(_NAMES, line))  # noqa: B905  The keyword would slow River's side.
        predict(features)
        model.learn_one(features, label)
    return 1e6 * (time.process_time() - began) / len(y)


def compare_plugins() -> None:
    print("| Plug-in | River's loop µs | Plug-in µs | Speed |\n|---|--:|--:|--:|")
    for name, peer in PLUGINS.items():
        x, y = (array[:PLUGIN_ROWS] for array in friedman(peer.classifies))
        settings = {"kind": "river", "steps": name.split(" | ")}
        make = partial(Classifier, settings, max_classes=2) if peer.classifies else partial(Regressor, settings)
        river_us, plugin_us = np.min([(_rivers_loop(peer, x, y), through_arrays(make(), x, y)[1]) for _ in range(5)], 0)
        print(f"| {name.replace(' |', ',')} | {river_us:.1f} | {plugin_us:.1f} | {river_us / plugin_us:.0%} |")


def print_tables() -> None:
    compare_learners()
    print()
    compare_plugins()
