"""Rows of learned state, addressed by text keys: growth, eviction and the tracking of changes, written once."""

import functools
import heapq
from collections.abc import Iterator, Sequence
from itertools import filterfalse, repeat
from typing import Any, Generic, TypeVar, get_type_hints

import numpy as np

from state.arrays import ArrayType, Bools, Ints
from state.columns import Column, Fixed

Layout = TypeVar("Layout", bound=tuple[Any, ...])
SomeColumn = TypeVar("SomeColumn", bound=Column)

ABSENT = 1 << 40
"""Stands for "no row". Unlike -1, it fails a bounds check."""

_EVICTED_SHARE = 16
_MOST_EVICTED = 1024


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
        self.live: Bools = np.zeros(1, np.bool_)
        """Whether each row has a key."""
        self.uses = 0
        self.evictions = 0
        self.departed: list[str] | None = None
        """Whoever sets this to a list hears of each key that is deleted."""
        self._free: list[int] = []
        self._oldest = self._oldest_uses = np.zeros(0, np.int64)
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
        column.grow(len(self.changed), self.limit)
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
            for key in filterfalse(self.rows.__contains__, keys):
                new.add(key)
                if len(new) > room:
                    return keys.index(key)
        return len(keys)

    def admit(self, keys: Sequence[str]) -> Ints:
        """Each key's row, made if need be, and marked as used and changed. The keys must fit."""
        rows = self._known(keys)
        if rows is None:
            rows = self.find(keys)
            absent = (rows == ABSENT).nonzero()[0]
            rows[absent] = [self._row_for(keys[position]) for position in absent.tolist()]
            self.reach(len(self.keys))
            self.live[rows] = True
        return self.use(rows)

    def admit_in_spans(self, keys: Sequence[str]) -> Iterator[tuple[slice, Ints]]:
        """Admit any keys, evicting between spans. Finish with one span's rows before asking for the next.

        An eviction thus falls just before the event that needs it, wherever the batch began.
        """
        if keys and (rows := self._known(keys)) is not None:
            yield slice(0, len(keys)), self.use(rows)
            return
        start = 0
        while start < len(keys):
            stop = start + self.fitting(keys[start:])
            if stop > start:
                yield slice(start, stop), self.admit(keys[start:stop])
            if stop < len(keys):
                self.evict(self.least_used())
            start = stop

    def _known(self, keys: Sequence[str]) -> Ints | None:
        """The rows, in the usual case that no key is new."""
        try:
            return np.fromiter(map(self.rows.__getitem__, keys), np.int64, len(keys))
        except KeyError:
            return None

    def use(self, rows: Ints) -> Ints:
        """As `admit`, for the rows of keys that it holds."""
        self.changed[rows] = True
        # Of a row that is named twice, the last assignment stays.
        self._last_use.array[rows] = np.arange(self.uses, self.uses + len(rows))
        self.uses += len(rows)
        return rows

    def live_rows(self) -> Ints:
        return self.live.nonzero()[0]

    def least_used(self) -> Ints:
        """The rows to evict next, oldest first: enough to be worth a call, and too few to stall the feed."""
        share, last_use = max(1, self.limit // _EVICTED_SHARE), self._last_use.array
        count = min(share, _MOST_EVICTED)
        # Those found by the last search that haven't been used since are still the oldest.
        oldest: Ints = self._oldest[self.live[self._oldest] & (last_use[self._oldest] == self._oldest_uses)]
        if len(oldest) < count:
            oldest = self.live_rows()
            if len(oldest) > share:
                uses = last_use[oldest]
                oldest = oldest[uses <= np.partition(uses, share)[share]]
            oldest = oldest[np.argsort(last_use[oldest], kind="stable")]
        self._oldest, self._oldest_uses = oldest, last_use[oldest]
        return oldest[:count]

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
        self.changed[rows], self.live[rows] = True, False

    def erase(self, key: str) -> None:
        """Delete a key's row, if it has one."""
        if key in self.rows:
            self.delete(self.find([key]))

    def restore(self, keys: list[str | None], uses: int, evictions: int) -> None:
        """Take on a checkpoint's keys, row by row, and its counters."""
        self.keys, self.uses, self.evictions = keys, uses, evictions
        self.rows = {key: row for row, key in enumerate(keys) if key is not None}
        self._free = [row for row, key in enumerate(keys) if key is None]
        self._oldest = self._oldest_uses = np.zeros(0, np.int64)
        self.changed[:] = self.live[:] = False
        self.live[: len(keys)] = [key is not None for key in keys]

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
        self.changed, self.live = (np.pad(flags, (0, capacity - len(flags))) for flags in (self.changed, self.live))
        for column in self.columns.values():
            column.grow(capacity, self.limit)
        for block in self._blocks:
            block.refresh()
