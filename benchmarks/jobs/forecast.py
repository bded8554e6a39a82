"""Forecast simulated quotes, ten ticks ahead."""

import numpy as np
import polars

from benchmarks.job import START_US, Job, draw_keys, named
from benchmarks.peers.quotes import HORIZON


def quotes(count: int, keys: int) -> polars.DataFrame:
    """Random walks in whole cents, a millisecond apart."""
    random = np.random.default_rng(1)
    symbols = draw_keys(random, count, keys)
    steps = polars.DataFrame({"symbol": symbols, "cents": random.choice((-1, 0, 0, 1), count)})
    walks = steps.select(polars.col("cents").cum_sum().over("symbol")).to_series().to_numpy()
    bids = random.integers(5_000, 50_000, keys)[symbols] + walks
    bid_sizes, ask_sizes = (0.001 + random.exponential(5, (2, count))).round(3)
    return polars.DataFrame(
        {
            "ts": START_US + 1000 * np.arange(count),
            "symbol": named("SYM", symbols),
            "bid": bids / 100,
            "ask": (bids + random.choice((1, 1, 1, 2), count)) / 100,
            "bid_size": bid_sizes,
            "ask_size": ask_sizes,
            "id": np.arange(count),
        }
    )


JOB = Job(
    kind="forecast",
    events=quotes,
    key="symbol",
    settings=lambda keys: f"horizon = {HORIZON}\nmax_keys = {max(keys, 10_000)}",
    size=2_000_000,
    peer_size=200_000,
    crowd_size=300_000,
)
