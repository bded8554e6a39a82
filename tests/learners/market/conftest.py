import numpy as np
import pytest

from learners.market.gate import Gate
from learners.market.samples import TickColumns
from state.table import Table


@pytest.fixture
def table():
    table = Table(1)
    table.admit(["X"])
    return table


@pytest.fixture
def screen(table):
    """`screen(seconds, price=...)` passes one key's ticks through a gate, and returns samples and verdicts."""
    gate = Gate(table, "gate", 64)

    def run(seconds, ids=None, **numbers):
        count = len(seconds)
        ts_us = np.rint(np.asarray(seconds, float) * 1e6).astype(np.int64)
        id_hash = np.zeros(count, np.int64) if ids is None else np.array(ids, np.int64)
        columns = (np.full(count, numbers.get(name, np.nan), float) for name in TickColumns._fields[2:])
        return gate.run(np.zeros(count, np.int64), TickColumns(ts_us, id_hash, *columns))

    run.gate = gate
    return run


@pytest.fixture
def walk():
    return 100 * np.exp(np.cumsum(np.random.default_rng(1).normal(0, 1e-4, 300)))
