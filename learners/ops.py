"""The interface of a learner: an ordered list of predict and learn operations, each on one row of a table."""

from typing import NamedTuple, Protocol

from learners.jit import kernel
from learners.prefetch import AHEAD, fetch
from state.arrays import Bools, Floats, Floats2, Floats3, Ints
from state.table import Table

NO_SLOT = 1 << 40


class Ops(NamedTuple):
    """Parallel arrays, one element for each operation. Predicting changes nothing that a model has learned."""

    learn: Bools
    """True to learn `label`; False to predict."""
    row: Ints
    weight: Floats
    label: Floats
    ts_us: Ints


class Learner(Protocol):
    outputs: int

    def run(self, ops: Ops, x: Floats2) -> Floats2:
        """Walk the operations in order. The result has `outputs` columns, and only a prediction fills its line."""


class Served(NamedTuple):
    values: Floats3


class Memory:
    """Keeps what was served with each prediction until its label comes, in that batch or a later one."""

    def __init__(self, table: Table, name: str, slots: int, width: int) -> None:
        self._state = table.declare(name, Served, values=(slots, width))

    def exchange(self, learn: Bools, row: Ints, slot: Ints, values: Floats2) -> None:
        """In order: keep each prediction's line in its slot, unless NO_SLOT, and fill each label's line from there."""
        kept = self._state.arrays.values
        _exchange(kept.reshape(-1, kept.shape[2]), kept.shape[1], learn, row, slot, values)


@kernel
def _exchange(lines: Floats2, slots: int, learn: Bools, row: Ints, slot: Ints, values: Floats2) -> None:
    for op in range(len(learn)):
        ahead = min(op + 2 * AHEAD, len(learn) - 1)
        fetch((lines,), row[ahead] * slots + slot[ahead])
        if slot[op] == NO_SLOT:
            continue
        line = lines[row[op] * slots + slot[op]]
        if learn[op]:
            for column in range(len(line)):
                values[op, column] = line[column]
        else:
            for column in range(len(line)):
                line[column] = values[op, column]
