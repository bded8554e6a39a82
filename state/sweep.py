"""Choosing rows to copy, a slice at a time, from tables that go on changing between the slices.

A row that changes after it was copied is owed again. Once none is owed, the last copies are the tables as they are
at that moment. Virtual machines are moved the same way (Clark et al., "Live Migration of Virtual Machines", 2005).
"""

from collections.abc import Iterator

import numpy as np

from state.arrays import Bools, Ints
from state.columns import Fixed, Objects
from state.table import Table

_KEY_EFFORT = 64
_OBJECT_EFFORT = 16


def effort(table: Table, rows: Ints) -> Ints:
    """What copying each row takes, counted in bytes of a plain array."""
    columns = table.columns.values()
    total = np.full(len(rows), _KEY_EFFORT + sum(column.row_bytes for column in columns if isinstance(column, Fixed)))
    for column in columns:
        if not isinstance(column, Fixed):
            total += column.sizes(rows) * (_OBJECT_EFFORT if isinstance(column, Objects) else 1)
    return total


class Sweep:
    def __init__(self, tables: dict[str, Table]) -> None:
        self._tables = tables
        self._owed: dict[str, Bools] = {name: np.zeros(0, np.bool_) for name in tables}
        self._round: Iterator[tuple[str, Ints]] = iter(())
        self._added, self._haste = 0, 1
        self.under_way = False

    def owed(self, name: str) -> Bools:
        """A flag for each row of a table."""
        if missing := len(self._tables[name].changed) - len(self._owed[name]):
            self._owed[name] = np.pad(self._owed[name], (0, missing))
        return self._owed[name]

    def owe(self, name: str, rows: Ints) -> None:
        owed = self.owed(name)
        if self.under_way:
            self._added += int(effort(self._tables[name], rows[~owed[rows]]).sum())
        owed[rows] = True

    def owe_all(self) -> None:
        """Begin anew with the rows that are in use."""
        self._owed = {name: table.live.copy() for name, table in self._tables.items()}

    def abandon(self) -> None:
        """The next attempt goes twice as fast, so that one ends however often they are abandoned."""
        if self.under_way:
            self._haste *= 2
        self._round, self._added, self.under_way = iter(()), 0, False

    def advance(self, allowance: float, part_effort: int) -> Iterator[tuple[str, Ints]]:
        """Parts to copy at once, as a table's name and rows. `under_way` then tells whether any are left.

        Beyond the allowance it takes twice what has become owed since the last call. So it gains on any load, and
        copies no more than twice what it began with.
        """
        credit, self._added, self.under_way = allowance * self._haste + 2 * self._added, 0, True
        while True:
            if credit <= 0 and any(owed.any() for owed in self._owed.values()):
                return
            if (part := next(self._round, None)) is None:
                self._round = self._parts(part_effort)
                if (part := next(self._round, None)) is None:
                    break
            name, rows = part
            self._owed[name][rows] = False
            credit -= int(effort(self._tables[name], rows).sum())
            yield part
        self._haste, self.under_way = 1, False

    def _parts(self, part_effort: int) -> Iterator[tuple[str, Ints]]:
        """Each owed row once, so that busy rows wait for the next round."""
        for name, table in self._tables.items():
            rows = self._owed[name].nonzero()[0]
            ends, start = np.cumsum(effort(table, rows)), 0
            while start < len(rows):
                stop = int(ends.searchsorted((ends[start - 1] if start else 0) + part_effort)) + 1
                yield name, rows[start:stop]
                start = stop
