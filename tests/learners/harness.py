"""Ways to drive a learner in tests."""

import numpy as np

from learners.models import Design, Ensemble
from learners.ops import Ops
from state.journal import Journal
from state.table import Table


def delayed(x, y, delay=0, rows=None, weights=None, ts_us=None):
    """Operations that predict each event, and learn it `delay` events later: `(ops, slot, x)`."""
    count = len(y)
    event = np.stack([np.arange(count), np.arange(count) - delay], axis=1).ravel()
    learn = np.tile([False, True], count)[event >= 0]
    event = event[event >= 0]
    rows = np.zeros(count, np.int64) if rows is None else rows
    weights = np.ones(count) if weights is None else weights
    ts_us = np.arange(count) if ts_us is None else ts_us
    return Ops(learn, rows[event], weights[event], y[event], ts_us[event]), event % (delay + 1), x[event]


def select(work, part):
    ops, slot, x = work
    return Ops(*(field[part] for field in ops)), slot[part], x[part]


def ensemble(models, width, delay=0, keys=1, **design):
    table = Table(keys)
    model = Ensemble(table, "model", models, Design([f"x{i}" for i in range(width)], **design), delay + 1)
    table.admit([str(key) for key in range(keys)])
    return model, table


def fit(models, x, y, delay=0, weights=None, ts_us=None, **design):
    """The trained ensemble, and its predictions: one line for each event."""
    model, _ = ensemble(models, x.shape[1], delay, **design)
    work = delayed(x, y, delay, weights=weights, ts_us=ts_us)
    return model, model.run(*work)[~work[0].learn]


def stored(table):
    rows = table.live_rows()
    return {name: bytes(column.take(rows)) for name, column in table.columns.items()}


def restore(source, target):
    Journal({"keys": target}).load(Journal({"keys": source}).changes({}).as_checkpoint())


def r_squared(predictions, y):
    return 1 - ((predictions.T - y) ** 2).sum(axis=-1) / (y @ y)
