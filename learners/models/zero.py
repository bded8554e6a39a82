"""The forecast that nothing will change. In a blend it holds the others back until they have shown skill."""

import numpy as np

from learners.models.base import Design, Model
from learners.ops import Ops
from state.arrays import Floats2
from state.table import Table


class ZeroSettings(Model, frozen=True, kw_only=True, tag="zero"):
    def build(self, table: Table, name: str, design: Design) -> "Zero":
        return Zero()


class Zero:
    outputs = 1

    def run(self, ops: Ops, x: Floats2) -> Floats2:
        return np.zeros((len(x), 1))
