"""Inputs from a key's past: its latest known labels, and means over windows of any series."""

import math
from typing import NamedTuple

import numpy as np

from learners.jit import helper, kernel
from learners.limits import teaches
from learners.ops import Ops
from learners.prefetch import look_ahead
from learners.supervised.encoding import code, code_width
from learners.supervised.settings import SupervisedSettings
from state.arrays import Floats, Floats2, Ints, Ints2
from state.table import Table

_LAGS = 3


class State(NamedTuple):
    labels: Ints
    latest: Floats2
    counts: Ints2
    values: Floats2
    """Each window's ring, end to end."""


class Rule(NamedTuple):
    windows: Ints2
    """The column, or -1 for the label; where its ring starts; and its length."""
    digits: int
    """Columns for the latest label; 0 if recent labels are no input."""
    classifies: bool
    first: int


class History:
    def __init__(self, table: Table, settings: SupervisedSettings, first: int) -> None:
        """It fills the columns from `first` on."""
        digits = code_width(settings.classes) if settings.recent_labels else 0
        self.names = [f"{settings.label}.lag1.{digit}" for digit in range(digits)]
        self.names += [f"{settings.label}.lag{lag + 1}" for lag in range(1, _LAGS) if digits]
        windows, start = [], 0
        for name, lengths in sorted(settings.history.items()):
            for length in lengths:
                windows.append((-1 if name == settings.label else settings.columns.index(name), start, length))
                self.names.append(f"{name}.mean{length}")
                start += length
        self._state = table.declare("history", State, latest=(_LAGS,), counts=(len(windows),), values=(start,))
        self._rule = Rule(np.array(windows, np.int64).reshape(-1, 3), digits, bool(settings.classes), first)

    def run(self, ops: Ops, x: Floats2) -> tuple[Floats, Ints]:
        """Also gives, as of each operation, the latest label (or NaN) and how many have been learned."""
        latest, labels = np.empty(len(x)), np.empty(len(x), np.int64)
        _run_history(ops, self._state.arrays, self._rule, x, latest, labels)
        return latest, labels


@kernel
def _run_history(ops: Ops, state: State, rule: Rule, x: Floats2, latest: Floats, labels: Ints) -> None:
    for op in range(len(x)):
        look_ahead((state.labels, state.latest), ops.row, op)
        row, column = ops.row[op], rule.first
        lags, learns = state.latest[row], ops.learn[op] and teaches(ops.label[op], ops.weight[op])
        if learns:
            for lag in range(_LAGS - 1, 0, -1):
                lags[lag] = lags[lag - 1] if state.labels[row] else ops.label[op]
            lags[0] = ops.label[op]
            state.labels[row] += 1
        labels[op] = known = state.labels[row]
        latest[op] = lags[0] if known else math.nan
        for place in range(rule.digits + _LAGS - 1 if rule.digits else 0):
            value = code(lags[0], place, rule.classifies) if place < rule.digits else lags[place - rule.digits + 1]
            x[op, column] = value if known else math.nan
            column += 1
        for window in range(len(rule.windows)):
            source, start, length = rule.windows[window, 0], rule.windows[window, 1], rule.windows[window, 2]
            count = state.counts[row, window]
            if ops.learn[op]:
                value = ops.label[op] if learns and source < 0 else math.nan
            else:
                x[op, column + window] = _mean(state.values[row], start, min(count, length))
                value = math.nan if source < 0 else x[op, source]
            if not math.isnan(value):
                state.values[row, start + count % length] = value
                state.counts[row, window] += 1


@helper
def _mean(values: Floats, start: int, count: int) -> float:
    total = 0.0
    for place in range(start, start + count):
        total += values[place]
    return total / count if count else math.nan
