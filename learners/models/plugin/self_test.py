"""The start-up proof that a plug-in works, and that a restored copy goes on as the original does."""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from learners.models.base import Design
from learners.models.plugin.learner import Plugin, Row
from learners.ops import Ops
from state.arrays import Floats2
from state.columns import Objects

_EVENTS = 40  # Before the restore, and again after it.


def check_restores(make: Callable[[], Any], design: Design) -> None:
    random, row = np.random.default_rng(0), np.zeros(1, np.int64)
    columns: list[Objects[Row]] = [Objects(pickle.dumps, pickle.loads, 0) for _ in range(2)]
    for column in columns:
        column.grow(1)
    original, restored = (Plugin(column, "", make, design) for column in columns)
    if make() is make():
        raise ValueError("the factory must return a new model on each call")
    if not design.names:
        return

    original.run(*_events(random, design))
    if original.failures >= _EVENTS - 1:  # Nothing is asked before the first label.
        raise ValueError(f"it fails on ordinary input: {original.last_failure}")
    try:
        columns[1].put(row, columns[0].take(row))
    except Exception as error:
        raise ValueError(f"it can't be saved, since it doesn't survive pickling: {error!r:.200}") from error
    later = _events(random, design)
    if not np.allclose(original.run(*later), restored.run(*later), rtol=1e-6, atol=1e-9):
        raise ValueError("a restored copy predicts differently: all its state, random state too, must be in its pickle")


def _events(random: np.random.Generator, design: Design) -> tuple[Ops, Floats2]:
    x = random.random((_EVENTS, len(design.names))).repeat(2, axis=0)
    labels = x[:, 0].round() if design.classes else 1 + x[:, 0]
    zeros = np.zeros(len(x), np.int64)
    return Ops(np.tile([False, True], _EVENTS), zeros, np.ones(len(x)), labels, zeros), x
