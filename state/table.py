"""Rows of learned state, addressed by text keys: growth, eviction and the tracking of changes, written once."""

import functools
import heapq
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, Generic, TypeVar, get_type_hints

import numpy as np

from state.arrays import ArrayType, Bools, Ints
from state.columns import Column, Fixed

Layout = TypeVar("Layout", bound=tuple[Any, ...])
SomeColumn = TypeVar("SomeColumn", bound=Column)

ABSENT = 1 << 40
"""Stands for "no row". Unlike -1, it fails a bounds check."""

_EVICTED_SHARE = 16


@functools.cache
def _array_types(layout: type) -> dict[str, ArrayType]:
    return {field: hint.__metadata__[0] for field, hint in get_type_hints(layout, include_extras=True).items()}


class Block(Generic[Layout]):
    """One learner's arrays. Read `arrays` anew for each kernel call, since they move when the table grows."""

    arrays: Layout

    def __init__(self, layout: type[Layout], columns: list[Fixed]) -> None:
        self._layout, self._columns = layout, columns
        self.refresh()

    def refresh(self) -> None:
        self.arrays = self._layout(*(column.array for column in self._columns))


class Table:
    """At most `limit` rows. A new key takes the lowest free row, so row numbers follow from the events alone."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.keys: list[str | None] = []
        self.rows: dict[str, int] = {}
        self.columns: dict[str, Column] = {}
        self.changed: Bools = np.zeros(1, np.bool_)
        self.uses = 0
        self.evictions = 0
        self.departed: list[str] | None = None
        """Whoever sets this to a list hears of each key that is deleted."""
        self._free: list[int] = []
        self._blocks: list[Block[Any]] = []
        self._last_use = self.add("last_use", Fixed(np.int64))

    @classmethod
    def shared(cls) -> "Table":
        """A table whose only row, 0, belongs to the whole task. Whoever writes to it sets `changed[0]`."""
        table = cls(1)
        table.admit([""])
        return table

    def __len__(self) -> int:
        return len(self.rows)

    def add(self, name: str, column: SomeColumn) -> SomeColumn:
        assert name not in self.columns, f"column {name} is declared twice"
        column.grow(len(self.changed))
        self.columns[name] = column
        return column

    def declare(self, name: str, layout: type[Layout], /, **row_shapes: tuple[int, ...]) -> Block[Layout]:
        """Add a column for each field of a NamedTuple of arrays. A field with no shape holds one value a row."""
        columns = []
        for field, (dtype, rank) in _array_types(layout).items():
            shape = row_shapes.get(field, ())
            assert rank == 1 + len(shape), f"{name}.{field} has rank {rank}, but its rows have shape {shape}"
            columns.append(self.add(f"{name}.{field}", Fixed(dtype, shape)))
        block = Block(layout, columns)
        self._blocks.append(block)
        return block

    def find(self, keys: Sequence[str]) -> Ints:
        """Each key's row, or ABSENT. Changes nothing."""
        return np.fromiter(map(self.rows.get, keys, repeat(ABSENT)), np.int64, len(keys))

    def fitting(self, keys: Sequence[str]) -> int:
        """How many of the leading keys can be admitted without an eviction."""
        room = self.limit - len(self.rows)
        if len(keys) > room:
            new: set[str] = set()
            for position in np.flatnonzero(self.find(keys) == ABSENT).tolist():
                new.add(keys[position])
                if len(new) > room:
                    return int(position)
        return len(keys)

    def admit(self, keys: Sequence[str]) -> Ints:
        """Each key's row, made if need be, and marked as used and changed. The keys must fit."""
        rows = self.find(keys)
        absent = (rows == ABSENT).nonzero()[0]
        if len(absent):
            rows[absent] = [self._row_for(keys[position]) for position in absent.tolist()]
            self.reach(len(self.keys))
        self.changed[rows] = True
        np.maximum.at(self._last_use.array, rows, np.arange(self.uses, self.uses + len(rows)))
        self.uses += len(rows)
        return rows

    def admit_in_spans(self, keys: Sequence[str]) -> Iterator[tuple[slice, Ints]]:
        """Admit any keys, evicting between spans. Finish with one span's rows before asking for the next.

        An eviction thus falls just before the event that needs it, wherever the batch began.
        """
        start = 0
        while start < len(keys):
            stop = start + self.fitting(keys[start:])
            if stop > start:
                yield slice(start, stop), self.admit(keys[start:stop])
            if stop < len(keys):
                self.evict(self.least_used())
            start = stop

    def live_rows(self) -> Ints:
        return np.sort(np.fromiter(self.rows.values(), np.int64, len(self.rows)))

    def least_used(self) -> Ints:
        """The rows to evict next: many at once, so that a full table needn't be searched for every new key."""
        live = self.live_rows()
        oldest_first = np.argsort(self._last_use.array[live], kind="stable")
        return live[oldest_first[: max(1, self.limit // _EVICTED_SHARE)]]

    def evict(self, rows: Ints) -> None:
        self.evictions += len(rows)
        self.delete(rows)

    def delete(self, rows: Ints) -> None:
        for row in rows.tolist():
            key, self.keys[row] = self.keys[row], None
            assert key is not None, f"row {row} is already free"
            del self.rows[key]
            if self.departed is not None:
                self.departed.append(key)
            heapq.heappush(self._free, row)
        for column in self.columns.values():
            column.clear(rows)
        self.changed[rows] = True

    def erase(self, key: str) -> None:
        """Delete a key's row, if it has one."""
        if key in self.rows:
            self.delete(self.find([key]))

    def restore(self, keys: list[str | None], uses: int, evictions: int) -> None:
        """Take on a checkpoint's keys, row by row, and its counters."""
        self.keys, self.uses, self.evictions = keys, uses, evictions
        self.rows = {key: row for row, key in enumerate(keys) if key is not None}
        self._free = [row for row, key in enumerate(keys) if key is None]
        self.changed[:] = False

    def _row_for(self, key: str) -> int:
        row = self.rows.get(key)
        if row is None:
            assert len(self.rows) < self.limit, "the table is full"
            if self._free:
                row = heapq.heappop(self._free)
                self.keys[row] = key
            else:
                row = len(self.keys)
                self.keys.append(key)
            self.rows[key] = row
        return row

    def reach(self, count: int) -> None:
        """Grow to hold at least `count` rows."""
        if count <= len(self.changed):
            return
        capacity = max(count, min(self.limit, 2 * count))
        self.changed = np.pad(self.changed, (0, capacity - len(self.changed)))
        for column in self.columns.values():
            column.grow(capacity)
        for block in self._blocks:
            block.refresh()
