"""Several models on the same features, and their blend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from learners.models.base import Design, Linear
from learners.models.combiners import Combine, build_combiner
from learners.models.gate import Gate
from learners.models.per_class import build_learner
from learners.models.registry import ModelSettings, resolve_models
from learners.ops import Memory, Ops
from state.arrays import Floats, Floats2, Ints
from state.table import Table


class Snapshots(NamedTuple):
    """One line for each operation that was asked about."""

    weights: Floats2
    coefficients: Floats2


class Ensemble:
    """`slots` is how many predictions of one row can await their labels. A lone model is served as it is.

    An answer takes `width` columns: a number, or the probabilities of the classes.
    """

    def __init__(
        self,
        table: Table,
        name: str,
        models: Sequence[str | ModelSettings],
        design: Design,
        slots: int,
        combine: Combine = "blend",
    ) -> None:
        if not 1 <= design.overlap < np.inf:
            raise ValueError(f"`overlap` must be at least 1, not {design.overlap}")
        self.models, self.width = resolve_models(models), design.classes or 1
        self.outputs = (1 + len(self.models)) * self.width
        self._features = len(design.names)
        self.members = [
            build_learner(model, table, f"{name}.{place}.{model.kind}", design)
            for place, model in enumerate(self.models)
        ]
        self._linear = {place: member for place, member in enumerate(self.members) if isinstance(member, Linear)}
        self._combiner = None
        if len(self.models) > 1 or combine != "blend":
            zero = next((place for place, model in enumerate(self.models) if model.kind == "zero"), None)
            self._served = Memory(table, f"{name}.served", slots, len(self.models) * self.width)
            self._combiner = build_combiner(combine, table, f"{name}.{combine}", len(self.models), zero, design)

    def run(self, ops: Ops, slot: Ints, x: Floats2) -> Floats2:
        """On each prediction's line, the answer and then each member's. A label's line of `x` holds what was served."""
        members = self.run_members(ops, x)
        if self._combiner is None:
            return np.concatenate([members, members], axis=1)
        served = members.copy()
        self._served.exchange(ops.learn, ops.row, slot, served)
        return np.concatenate([self._combiner.run(ops, x, served), members], axis=1)

    def run_members(self, ops: Ops, x: Floats2) -> Floats2:
        """The first half of `run`, for a caller that keeps what was served itself."""
        assert x.shape == (len(ops.row), self._features), f"x has shape {x.shape}"
        answers = [member.run(ops, x)[:, : self.width] for member in self.members]
        return np.concatenate(answers, axis=1) if answers[1:] else np.ascontiguousarray(answers[0])

    def combine(self, ops: Ops, x: Floats2, members: Floats2) -> Floats2:
        """The second half. A label's line of `members` holds what they served for it."""
        return self._combiner.run(ops, x, members) if self._combiner else members

    @property
    def spread(self) -> Floats | None:
        """With gated experts, the standard deviation of each prediction of the last call."""
        return self._combiner.spread if isinstance(self._combiner, Gate) else None

    def run_with_snapshots(self, ops: Ops, slot: Ints, x: Floats2, after: Ints) -> tuple[Floats2, Snapshots]:
        """As `run`, with the row's model as it stood just after each operation whose index is in `after` (ascending).

        The batch is cut at those operations, which changes no result and costs some tens of microseconds each.
        """
        snapshots = Snapshots(np.zeros((len(after), len(self.models))), np.zeros((len(after), self._features)))
        parts, start = [], 0
        for line, stop in enumerate([*(after + 1).tolist(), len(x)]):
            parts.append(self.run(Ops._make(array[start:stop] for array in ops), slot[start:stop], x[start:stop]))
            start = stop
            if line < len(after):
                snapshots.weights[line] = self.weights(ops.row[stop - 1])
                snapshots.coefficients[line] = self.coefficients(ops.row[stop - 1])
        return np.concatenate(parts), snapshots

    def weights(self, row: int) -> Floats:
        """Each member's share of the answer."""
        return np.ones(1) if self._combiner is None else self._combiner.weights(row)

    def coefficients(self, row: int) -> Floats:
        """The linear members' coefficients, blended, in the features' own units."""
        weights, total = self.weights(row), np.zeros(self._features)
        for place, member in self._linear.items():
            total += weights[place] * member.coefficients(row)
        return total
