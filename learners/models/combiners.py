"""The ways to make one answer of several models' answers."""

from typing import Literal, Protocol, get_args

import numpy as np

from learners.models.base import Design, Linear
from learners.models.blend import Blend
from learners.models.gate import Gate
from learners.models.per_class import build_learner
from learners.models.ridge import RidgeSettings
from learners.ops import Ops
from state.arrays import Floats, Floats2
from state.table import Table

Combine = Literal["blend", "average", "vote", "stack", "gate"]
COMBINERS: tuple[Combine, ...] = get_args(Combine)


class Combiner(Protocol):
    def run(self, ops: Ops, x: Floats2, served: Floats2) -> Floats2:
        """`served` has each member's answer in turn; on a label's line, those that were served for it."""

    def weights(self, row: int) -> Floats: ...


def build_combiner(kind: Combine, table: Table, name: str, members: int, zero: int | None, design: Design) -> Combiner:
    width = design.classes or 1
    if kind == "blend":
        return Blend(table, name, members, None if design.classes else zero, design.overlap, width)
    if kind == "gate":
        return Gate(table, name, members, len(design.names), width)
    if kind == "stack":
        return Stack(table, name, members, design)
    if kind in ("average", "vote"):
        return Equals(members, width, vote=kind == "vote")
    raise ValueError(f"`combine` must be one of {', '.join(COMBINERS)}, not {kind!r}")


class Equals:
    """The mean; or a vote, which is the median of numbers, and each class's share of the members that favour it."""

    def __init__(self, members: int, width: int, vote: bool) -> None:
        self._members, self._width, self._vote = members, width, vote

    def run(self, ops: Ops, x: Floats2, served: Floats2) -> Floats2:
        answers = served.reshape(len(served), self._members, self._width) * ~ops.learn[:, None, None]
        if self._vote and self._width == 1:
            return np.asarray(np.median(answers, axis=1))
        if self._vote:
            favoured = (answers == answers.max(axis=2, keepdims=True)) & (answers > 0)
            answers = favoured / np.maximum(favoured.sum(axis=2, keepdims=True), 1)
        # Member by member, since numpy's own order of summing depends on the array's shape.
        return np.asarray(sum(answers[:, member] for member in range(self._members)) / self._members)

    def weights(self, row: int) -> Floats:
        return np.full(self._members, 1 / self._members)


class Stack:
    """A ridge regression on what the members served. Its weights may be negative, and needn't sum to 1."""

    def __init__(self, table: Table, name: str, members: int, design: Design) -> None:
        inputs = design._replace(names=list(map(str, range(members * (design.classes or 1)))), lag_groups=())
        self._members, self._ridge = members, build_learner(RidgeSettings(shrinkage=2), table, name, inputs)

    def run(self, ops: Ops, x: Floats2, served: Floats2) -> Floats2:
        return self._ridge.run(ops, served)

    def weights(self, row: int) -> Floats:
        """For classes there is a regression for each, and no one weight."""
        return self._ridge.coefficients(row) if isinstance(self._ridge, Linear) else np.full(self._members, np.nan)
