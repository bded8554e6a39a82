"""Answers that ignore the features: the running mean, and the last label."""

from typing import Any, ClassVar, NamedTuple

from learners.decay import Decay
from learners.jit import kernel
from learners.limits import teaches
from learners.models.base import Design, Model
from learners.ops import Ops
from learners.shortcut import OneKernel, Shortcut
from state.arrays import Floats, Floats2
from state.table import Table


class MeanSettings(Model, frozen=True, kw_only=True, tag="mean"):
    classifies: ClassVar[bool] = True
    half_life: float | None = None

    def __post_init__(self) -> None:
        Decay.of(self.half_life)

    def build(self, table: Table, name: str, design: Design) -> "RunningMean":
        return RunningMean(table, name, design.classes, Decay.of(self.half_life).per_event)


class LastSettings(Model, frozen=True, kw_only=True, tag="last"):
    classifies: ClassVar[bool] = True

    def build(self, table: Table, name: str, design: Design) -> "RunningMean":
        return RunningMean(table, name, design.classes, 0.0)


class State(NamedTuple):
    weight: Floats
    mean: Floats2


class RunningMean(OneKernel):
    """Of the label, or of each class's indicator."""

    def __init__(self, table: Table, name: str, classes: int, kept: float) -> None:
        self.outputs, self._kept = classes or 1, kept
        self._state, self._run = table.declare(name, State, mean=(self.outputs,)), Shortcut(_run_mean)

    def _arguments(self) -> tuple[Any, ...]:
        return self._state.arrays, self._kept


@kernel
def _run_mean(ops: Ops, x: Floats2, state: State, kept: float, out: Floats2) -> None:
    for op in range(len(ops.row)):
        row, label = ops.row[op], ops.label[op]
        mean = state.mean[row]
        if not ops.learn[op]:
            for place in range(len(mean)):
                out[op, place] = mean[place]
        elif teaches(label, ops.weight[op]):
            state.weight[row] = kept * state.weight[row] + ops.weight[op]
            share = ops.weight[op] / state.weight[row]
            for place in range(len(mean)):
                mean[place] = (1 - share) * mean[place] + share * (label if len(mean) == 1 else 1.0 * (label == place))
