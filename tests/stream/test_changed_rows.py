"""A checkpoint copies only the rows that are marked as changed, so every writer of state must mark its own."""

from itertools import islice
from random import Random

import msgspec
import numpy as np
import pytest

from stream.config import parse_config
from stream.records import Clock, Kind, Records
from stream.task import Task
from tests.simulation.workloads import (
    SMALL_FORECAST,
    SMALL_RISK,
    SMALL_SUPERVISED,
    SYMBOLS,
    WORKLOADS,
    Workload,
    orders,
    ticks,
)
from tests.simulation.world import EPOCH_S

CASES = [
    *WORKLOADS,
    Workload("related", SMALL_FORECAST | {"related": ["AAA"], "horizon": [1, "2s"], "max_keys": 3}, ticks, SYMBOLS),
    Workload("related bars", SMALL_FORECAST | {"related": ["AAA"], "bar": "2s"}, ticks, SYMBOLS),
    Workload(
        "a market", SMALL_RISK | {"market": "AAA", "max_symbols": 3, "refit_every": 2, "leave_after": 2}, ticks, SYMBOLS
    ),
    Workload("history", SMALL_SUPERVISED | {"key": "shop", "max_keys": 3, "target": "change"}, orders, SYMBOLS),
]


def take_marks(task):
    """Each row's bytes in each column, and the rows that were marked since the last call."""
    cells, marked = {}, set()
    for name, table in task.pipeline.tables.items():
        for row, key in enumerate(table.keys):
            cells[name, row, "key"] = key
            for title, column in table.columns.items():
                cells[name, row, title] = bytes(column.take(np.array([row])))
        marked |= {(name, row) for row in table.changed.nonzero()[0].tolist()}
        table.changed[:] = False
    return cells, marked


@pytest.mark.parametrize("workload", CASES, ids=lambda workload: workload.name)
def test_no_row_changes_unmarked(workload):
    random, now = Random(0), 0.0
    task = Task(parse_config({"pipelines": {"p": workload.settings}}).pipelines["p"].definition)
    events, (before, _) = workload.events(random, lambda: now), take_marks(task)
    for _ in range(300):
        now += random.expovariate(2)
        if (draw := random.random()) < 0.03:
            task.erase(random.choice(workload.keys))
        elif draw < 0.2:
            clock = msgspec.json.encode(Clock(int((EPOCH_S + now) * 1e6)))
            task.process(Records.of([clock], "", task.stamp.offset, Kind.CLOCK))
        else:
            values = [value for *_, value in islice(events, random.choice([1, 1, 3]))]
            task.process(Records.of(values, first=task.stamp.offset))
        after, marked = take_marks(task)
        assert not [cell for cell in after if cell[:2] not in marked and after[cell] != before.get(cell)]
        before = after
