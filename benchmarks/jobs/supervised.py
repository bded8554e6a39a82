"""Regress a label on ten numbers, with a model for each shop."""

import json

import numpy as np
import polars

from benchmarks.job import Job, draw_keys, named
from benchmarks.peers.river_supervised import FEATURES

REGRESSION = f'task = "regression"\nlabel = "y"\nfeatures = {json.dumps(FEATURES)}\n'


def linear_rows(count: int) -> polars.DataFrame:
    """The noise has a standard deviation of 1, and the label one of about 3.5."""
    random = np.random.default_rng(1)
    x = random.normal(size=(len(FEATURES), count)).round(4)
    y = 5 + np.linspace(-1.5, 1.8, len(FEATURES)) @ x + random.normal(size=count)
    return polars.DataFrame({**dict(zip(FEATURES, x, strict=True)), "y": y.round(4)})


def sales(count: int, keys: int) -> polars.DataFrame:
    return linear_rows(count).with_columns(shop=named("shop", draw_keys(np.random.default_rng(2), count, keys)))


JOB = Job(
    kind="supervised",
    events=sales,
    key="shop",
    settings=lambda keys: f'{REGRESSION}key = "shop"\nlabels_carry_key = true\nmax_keys = {max(keys, 10_000)}',
    size=500_000,
    peer_size=150_000,
    crowd_size=200_000,
)
