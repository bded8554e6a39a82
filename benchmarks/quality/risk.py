"""Scores the `risk` pipeline's betas with default settings: `python benchmarks/quality/risk.py FOLDER`.

FOLDER holds the files that benchmarks/convert.py writes. Returns are computed here from the input's own prices.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars

from stream.replay.frames import replay_frame

FIRST_SCORED_DAY = 1000
ROLLING_DAYS = 252
MARKET = "SP500"


def score_betas(folder):
    prices = polars.concat(polars.read_ndjson(folder / f"{name}_daily.jsonl") for name in ("index", "stocks"))
    prices = prices.sort("ts", maintain_order=True)
    config = {"pipelines": {"risk": {"kind": "risk", "topic": "ticks", "bar": "1d", "market": MARKET}}}
    started = time.process_time()
    outputs = replay_frame(config, prices).predictions
    print(f"{len(prices):,} prices in {time.process_time() - started:.1f} s of CPU")
    print(outputs["suspect"].drop_nulls().value_counts().rows())

    names = sorted(set(prices["symbol"]) - {MARKET})
    levels = prices.pivot("symbol", index="ts", values="price").select(MARKET, *names).to_numpy()
    returns = 100 * np.diff(np.log(levels), axis=0)
    market, stocks = returns[:, :1], returns[:, 1:]
    served = outputs.pivot("symbol", index="ts_us", values="beta").select(names).to_numpy()[:-1]
    product, square = (np.cumsum(values, axis=0) for values in (market * stocks, market**2))
    scored, window = slice(FIRST_SCORED_DAY, None), np.arange(FIRST_SCORED_DAY, len(returns)) - 1
    rolling = (product[window] - product[window - ROLLING_DAYS]) / (square[window] - square[window - ROLLING_DAYS])
    for name, beta in (("driftline", served[scored]), (f"rolling {ROLLING_DAYS} days", rolling)):
        print(f"{name}: mean squared hedged return {np.mean((stocks[scored] - beta * market[scored]) ** 2):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    score_betas(parser.parse_args().folder)
