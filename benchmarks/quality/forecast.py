"""Scores the `forecast` pipeline with default settings: `python -m benchmarks.quality.forecast FOLDER`.

FOLDER holds the files that benchmarks/convert.py writes. Outcomes are computed here from the input's own prices,
so a tick that the pipeline holds as suspect is scored like any other.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np
from scipy.signal import lfilter
from scipy.stats import norm

from stream.records import Records
from stream.settings import Definition
from stream.task import Task

QUOTES_AHEAD = 10
FIRST_SCORED_DAY = 1000
MISS_RATE = 0.1
EWMA_DECAYS = (0.94, 0.97, 0.99, 0.999)


def replay(lines, horizon, **settings):
    """For each symbol: its log prices, then forecast, volatility, lower and upper edge at each tick."""
    outputs = Task(Definition.of("forecast", {"horizon": horizon, **settings})).process(Records.of(lines))
    rejected = {rejection.offset for rejection in outputs.rejected}
    ticks = (msgspec.json.decode(line) for offset, line in enumerate(lines) if offset not in rejected)
    series = defaultdict(list)
    for tick, out in zip(ticks, outputs.predictions, strict=True):
        price = (tick["bid"] + tick["ask"]) / 2 if "bid" in tick else tick["price"]
        series[out.symbol].append((np.log(price), out.forecast, out.volatility, out.lower, out.upper))
    return [np.array(rows).T for rows in series.values()]


def r_squared(level, forecast, ahead):
    outcome = level[ahead:] - level[:-ahead]
    return 1 - np.sum((outcome - forecast[:-ahead]) ** 2) / np.sum(outcome**2)


def interval_score(outcome, lower, upper):
    """Gneiting and Raftery (2007): the width plus a charge for each miss. Lower is better. No band counts as [0, 0]."""
    lower, upper = np.nan_to_num(lower), np.nan_to_num(upper)
    return np.mean(upper - lower + 2 / MISS_RATE * (np.maximum(lower - outcome, 0) + np.maximum(outcome - upper, 0)))


def score_quotes(path):
    [(level, forecast, _, lower, upper)] = replay(path.read_bytes().splitlines(), QUOTES_AHEAD)
    outcome, scored = level[QUOTES_AHEAD:] - level[:-QUOTES_AHEAD], slice(-QUOTES_AHEAD)
    squares = np.diff(level, prepend=level[0]) ** 2
    variances = (QUOTES_AHEAD * lfilter([1 - decay], [1, -decay], squares)[scored] for decay in EWMA_DECAYS)
    edges = (norm.ppf(1 - MISS_RATE / 2) * np.sqrt(variance) for variance in variances)
    gaussian = min(interval_score(outcome, -edge, edge) for edge in edges)
    print(
        f"{path.stem}: R² {r_squared(level, forecast, QUOTES_AHEAD):.4f}, "
        f"interval score {1e4 * interval_score(outcome, lower[scored], upper[scored]):.3f} bp "
        f"(best Gaussian EWMA {1e4 * gaussian:.3f}), "
        f"coverage {np.mean((lower[scored] <= outcome) & (outcome <= upper[scored])):.1%}"
    )


def score_stocks(path):
    losses, covered, scored = [], [], slice(FIRST_SCORED_DAY, -1)
    for level, _, volatility, lower, upper in replay(path.read_bytes().splitlines(), 1):
        outcome, variance = np.diff(level)[FIRST_SCORED_DAY:], (100 * volatility[scored]) ** 2
        losses.append(np.mean(np.log(variance) + (100 * outcome) ** 2 / variance))
        covered.append(np.mean((lower[scored] <= outcome) & (outcome <= upper[scored])))
    print(f"{path.stem}: variance loss {np.mean(losses):.4f}, coverage {np.mean(covered):.1%}")


def score_random_walks(horizon, ahead, walks=20, ticks=20_000):
    """Quotes a tenth of a second apart, with random sizes."""
    scores = []
    for seed in range(walks):
        random = np.random.default_rng(seed)
        mids = 100 * np.exp(np.cumsum(random.normal(0, 1e-4, ticks)))
        lines = [
            b'{"ts":%d,"symbol":"X","bid":%f,"ask":%f,"bid_size":%f,"ask_size":%f}'
            % (1_700_000_000_000 + 100 * tick, mid - 0.005, mid + 0.005, *sizes)
            for tick, (mid, sizes) in enumerate(zip(mids, random.exponential(1, (ticks, 2)), strict=True))
        ]
        [(level, forecast, *_)] = replay(lines, horizon)
        scores.append(r_squared(level, forecast, ahead))
    print(f"{walks} random walks, horizon {horizon}: R² mean {np.mean(scores):.4f}, worst {min(scores):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for quotes in sorted([*folder.glob("usdm_*.jsonl"), *folder.glob("spot_*.jsonl")]):
        score_quotes(quotes)
    score_stocks(folder / "stocks_daily.jsonl")
    score_random_walks(QUOTES_AHEAD, QUOTES_AHEAD)
    score_random_walks("5s", 50)
