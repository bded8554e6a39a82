"""Several models on the same features, and their blend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from learners.models.base import Design, Linear
from learners.models.blend import Blend
from learners.models.registry import ModelSettings, resolve_models
from learners.ops import Memory, Ops
from state.arrays import Floats, Floats2, Ints
from state.table import Table


class Snapshots(NamedTuple):
    """One line for each operation that was asked about."""

    weights: Floats2
    coefficients: Floats2


class Ensemble:
    """`slots` is how many predictions of one row can await their labels. A lone model is served as it is."""

    def __init__(
        self, table: Table, name: str, models: Sequence[str | ModelSettings], design: Design, slots: int
    ) -> None:
        if not 1 <= design.overlap < np.inf:
            raise ValueError(f"`overlap` must be at least 1, not {design.overlap}")
        self.models = resolve_models(models)
        self.outputs = 1 + len(self.models)
        self._width = len(design.names)
        self.members = [
            model.build(table, f"{name}.{place}.{model.kind}", design) for place, model in enumerate(self.models)
        ]
        self._linear = {place: member for place, member in enumerate(self.members) if isinstance(member, Linear)}
        self._blend = None
        if len(self.models) > 1:
            zero = next((place for place, model in enumerate(self.models) if model.kind == "zero"), None)
            self._served = Memory(table, f"{name}.served", slots, len(self.models))
            self._blend = Blend(table, f"{name}.blend", len(self.models), zero, design.overlap)

    def run(self, ops: Ops, slot: Ints, x: Floats2) -> Floats2:
        """On each prediction's line, the blend and then each member. A label's line of `x` holds what was served."""
        assert x.shape == (len(ops.row), self._width), f"x has shape {x.shape}"
        if self._blend is None:
            return self.members[0].run(ops, x)[:, :1].repeat(2, axis=1)
        out = np.zeros((len(x), self.outputs))
        served = np.concatenate([member.run(ops, x)[:, :1] for member in self.members], axis=1)
        out[:, 1:] = served
        self._served.exchange(ops.learn, ops.row, slot, served)
        self._blend.run(ops, served, out)
        return out

    def run_with_snapshots(self, ops: Ops, slot: Ints, x: Floats2, after: Ints) -> tuple[Floats2, Snapshots]:
        """As `run`, with the row's model as it stood just after each operation whose index is in `after` (ascending).

        The batch is cut at those operations, which changes no result and costs some tens of microseconds each.
        """
        snapshots = Snapshots(np.zeros((len(after), len(self.models))), np.zeros((len(after), self._width)))
        parts, start = [], 0
        for line, stop in enumerate([*(after + 1).tolist(), len(x)]):
            parts.append(self.run(Ops._make(array[start:stop] for array in ops), slot[start:stop], x[start:stop]))
            start = stop
            if line < len(after):
                snapshots.weights[line] = self.weights(ops.row[stop - 1])
                snapshots.coefficients[line] = self.coefficients(ops.row[stop - 1])
        return np.concatenate(parts), snapshots

    def weights(self, row: int) -> Floats:
        """Each member's share of the blend. They sum to 1."""
        return np.ones(1) if self._blend is None else self._blend.weights(row)

    def coefficients(self, row: int) -> Floats:
        """The linear members' coefficients, blended, in the features' own units."""
        weights, total = self.weights(row), np.zeros(self._width)
        for place, member in self._linear.items():
            total += weights[place] * member.coefficients(row)
        return total
