"""Volatility and beta of simulated stocks that share a market factor, from one close a minute."""

import numpy as np
import polars

from benchmarks.job import START_US, Job, named
from benchmarks.peers.river_risk import BAR_US


def closes(count: int, keys: int) -> polars.DataFrame:
    random = np.random.default_rng(1)
    bars, symbols = np.divmod(np.arange(count), keys)
    market = random.normal(size=(bars[-1] + 1, 1))
    returns = 1e-3 * (market * random.uniform(0.5, 1.5, keys) + random.normal(size=(len(market), keys)))
    prices = (100 * np.exp(returns.cumsum(axis=0))).round(4).ravel()[:count]
    return polars.DataFrame({"ts": START_US + BAR_US * bars, "symbol": named("SYM", symbols), "price": prices})


JOB = Job(
    kind="risk",
    events=closes,
    key="symbol",
    settings=lambda keys: f'bar = "{BAR_US}us"\nmax_symbols = {max(keys, 5000)}',
    size=100_000,
    peer_size=600_000,
    crowd_size=400_000,
    most_keys=10_000,
    partitions=1,  # The peer has no way to merge partitions by time.
    open_per_key=2,
)
