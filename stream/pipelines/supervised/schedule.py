"""The order in which a batch's events are predicted and learned."""

import math
from typing import NamedTuple

import numpy as np

from learners.jit import kernel
from learners.supervised.pending import Event, Pending, Plan
from learners.supervised.served import Served
from state.arrays import Bools, Floats, Ints
from stream.blocks import Coded, factorized, taken
from stream.decoding.rows import Rows


class Schedule(NamedTuple):
    """Each column has an element for each operation. Only one that learns has a label."""

    event: Ints
    model: Ints
    learn: Bools
    weight: Floats
    labels: Floats | Coded
    served: Served
    plan: Plan


def schedule_of(rows: Rows, models: Ints, pending: Pending) -> Schedule:
    if pending.idle and rows.is_row.all() and not (rows.has_id & ~rows.labelled).any():
        count = len(models) + np.count_nonzero(rows.labelled)
        event, source = np.empty(count, np.int64), np.empty(count, np.int64)
        learn, weight = np.empty(count, np.bool_), np.empty(count)
        _predict_then_learn(rows.labelled, rows.weight, event, source, learn, weight)
        return Schedule(
            event, models[event], learn, weight, taken(rows.labels, event), Served(source, {}, at_once=True), Plan()
        )
    ids = (None if each is None else str(each) for each in rows.listed(rows.ids))
    labels = zip(rows.listed(rows.labels), rows.labelled.tolist(), strict=True)
    given = (label if labelled else None for label, labelled in labels)
    columns = rows.is_row.tolist(), models.tolist(), ids, rows.ts_us.tolist(), given, rows.weight.tolist()
    return planned(pending.plan(map(Event, *columns)), isinstance(rows.labels, Coded))


@kernel
def _predict_then_learn(
    labelled: Bools, given: Floats, event: Ints, source: Ints, learn: Bools, weight: Floats
) -> None:
    op = 0
    for line in range(len(labelled)):
        for step in range(1 + labelled[line]):
            event[op], source[op], learn[op] = line, op - step, step > 0
            weight[op] = 1.0 if math.isnan(given[line]) else given[line]
            op += 1


def planned(plan: Plan, classifies: bool) -> Schedule:
    events, models, labels, weights, served = zip(*plan.steps, strict=True) if plan.steps else [()] * 5
    learn = [label is not None for label in labels]
    earlier = {op: line for op, line in enumerate(served) if isinstance(line, bytes)}
    source = np.array([op if op in earlier else line for op, line in enumerate(served)], np.int64)
    return Schedule(
        np.array(events, np.int64),
        np.array(models, np.int64),
        np.array(learn, np.bool_),
        np.array(weights, np.float64),
        Coded(*factorized([label or b"null" for label in labels])) if classifies else np.array(labels, np.float64),
        Served(source, earlier),
        plan,
    )
