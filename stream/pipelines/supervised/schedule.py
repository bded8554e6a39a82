"""The order in which a batch's events are predicted and learned."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from learners.supervised.pending import Event, Pending, Plan
from learners.supervised.predictor import Served
from state.arrays import Bools, Floats, Ints
from stream.decoding.rows import Rows


class Schedule(NamedTuple):
    """The arrays have an element for each operation, and `labels` one for each that learns."""

    event: Ints
    model: Ints
    learn: Bools
    weight: Floats
    labels: list[Any]
    served: Served
    plan: Plan


def schedule_of(rows: Rows, models: Ints, pending: Pending) -> Schedule:
    count = len(models)
    if pending.idle and rows.is_row.all() and (rows.labelled.all() or rows.ids.count(None) == count):
        event = np.repeat(np.arange(count), 1 + rows.labelled)
        learn = np.diff(event, prepend=-1) == 0
        weight, labels = np.nan_to_num(rows.weight, nan=1.0)[event], list(compress(rows.labels, rows.labelled.tolist()))
        return Schedule(event, models[event], learn, weight, labels, Served(np.arange(len(event)) - learn, {}), Plan())
    ids = (None if each is None else str(each) for each in rows.ids)
    given = (label if labelled else None for label, labelled in zip(rows.labels, rows.labelled.tolist(), strict=True))
    columns = rows.is_row.tolist(), models.tolist(), ids, rows.ts_us.tolist(), given, rows.weight.tolist()
    return planned(pending.plan(map(Event, *columns)))


def planned(plan: Plan) -> Schedule:
    events, models, labels, weights, served = zip(*plan.steps, strict=True) if plan.steps else [()] * 5
    learn = [label is not None for label in labels]
    earlier = {op: line for op, line in enumerate(served) if isinstance(line, bytes)}
    source = np.array([op if op in earlier else line for op, line in enumerate(served)], np.int64)
    return Schedule(
        np.array(events, np.int64),
        np.array(models, np.int64),
        np.array(learn, np.bool_),
        np.array(weights, np.float64),
        list(compress(labels, learn)),
        Served(source, earlier),
        plan,
    )
