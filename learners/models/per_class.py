"""Classification by regression: a model of each class's indicator, whose predictions are scaled to sum to 1."""

from typing import NamedTuple

import numpy as np

from learners.jit import kernel
from learners.limits import teaches
from learners.models.base import Design, Model
from learners.ops import Learner, Ops
from state.arrays import Floats2, Ints
from state.table import Table

_LEAST = 1e-3


def build_learner(model: Model, table: Table, name: str, design: Design) -> Learner:
    if design.classes and not model.classifies:
        return PerClass(model, table, name, design)
    return model.build(table, name, design)


class State(NamedTuple):
    classes: Ints


class PerClass:
    def __init__(self, model: Model, table: Table, name: str, design: Design) -> None:
        self.outputs, self._state = design.classes, table.declare(name, State)
        plain = design._replace(classes=0, intercept=True)
        # Of two classes, one is all that the other leaves.
        labels = range(self.outputs == 2, self.outputs)
        self._regressions = {label: model.build(table, f"{name}.{label}", plain) for label in labels}

    def run(self, ops: Ops, x: Floats2) -> Floats2:
        seen, out = np.empty(len(x), np.int64), np.zeros((len(x), self.outputs))
        _count_classes(self._state.arrays, ops, self.outputs, seen)
        indicators = np.where((ops.label >= 0) & (ops.label < self.outputs), 0.0, np.nan)
        for label, regression in self._regressions.items():
            lines = slice(None) if self.outputs == 2 else np.flatnonzero(seen > label)
            if len(part := x[lines]):
                own = Ops._make(array[lines] for array in ops._replace(label=indicators + (ops.label == label)))
                out[lines, label] = regression.run(own, part)[:, 0]
        _normalise(ops, seen, out)
        return out


@kernel
def _count_classes(state: State, ops: Ops, most: int, seen: Ints) -> None:
    for op in range(len(seen)):
        row = ops.row[op]
        if ops.learn[op] and teaches(ops.label[op], ops.weight[op]) and 0 <= ops.label[op] < most:
            state.classes[row] = max(state.classes[row], int(ops.label[op]) + 1)
        seen[op] = state.classes[row]


@kernel
def _normalise(ops: Ops, seen: Ints, out: Floats2) -> None:
    for op in range(len(seen)):
        line, total = out[op], 0.0
        if len(line) == 2:
            line[0] = 1 - line[1]
        for label in range(len(line)):
            line[label] = min(max(line[label], _LEAST), 1.0) if label < seen[op] and not ops.learn[op] else 0.0
            total += line[label]
        for label in range(len(line)):
            line[label] = line[label] / total if total else 0.0
