"""The kinds of column that a table can hold. A fresh row is all zeros, an empty list, or None."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from state.arrays import AnyArray, Ints
from state.memory import grown

Value = TypeVar("Value")

_ROOMS = np.array([size << doublings for doublings in range(40) for size in (2, 3)])


class Column(Protocol):
    layout: str
    """Names the stored form, which a checkpoint must match."""

    def grow(self, capacity: int, limit: int = 0) -> None:
        """Hold `capacity` rows, and expect up to `limit`."""

    def clear(self, rows: Ints) -> None: ...
    def sizes(self, rows: Ints) -> Ints:
        """About how many bytes `take` gives for each row."""

    def take(self, rows: Ints) -> memoryview: ...
    def put(self, rows: Ints, stored: memoryview) -> None: ...


class Fixed:
    """The same shape for every row."""

    def __init__(self, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> None:
        self._dtype, self._shape = np.dtype(dtype), shape
        self.layout = f"{self._dtype.descr if self._dtype.names else self._dtype.str}{list(shape)}"
        self.row_bytes = self._dtype.itemsize * math.prod(shape)
        self._bytes = np.zeros((0, self.row_bytes), np.uint8)
        self.grow(0)

    def grow(self, capacity: int, limit: int = 0) -> None:
        self._bytes = grown(self._bytes, capacity, limit)
        self.array: AnyArray = np.ndarray((capacity, *self._shape), self._dtype, self._bytes)

    def clear(self, rows: Ints) -> None:
        self._bytes[rows] = 0

    def sizes(self, rows: Ints) -> Ints:
        return np.full(len(rows), self.row_bytes)

    def take(self, rows: Ints) -> memoryview:
        return self._bytes.take(rows, axis=0).reshape(-1).data

    def put(self, rows: Ints, stored: memoryview) -> None:
        self._bytes[rows] = np.frombuffer(stored, np.uint8).reshape(len(rows), self.row_bytes)


class Lists:
    """A list per row, pooled: row r holds `pool[start[r] : start[r] + length[r]]`.

    Call `reserve`, then hand those three arrays to a kernel, which may change `length` and the pool. Where a list
    lies in the pool is not state, so no result may depend on it.
    """

    def __init__(self, dtype: DTypeLike) -> None:
        self._cells = Fixed(dtype)
        self.pool: AnyArray = self._cells.array
        self.layout = f"lists of {self.pool.dtype.descr}"
        self.start: Ints = np.zeros(0, np.int64)
        self.length: Ints = np.zeros(0, np.int64)
        self._room: Ints = np.zeros(0, np.int64)
        self._used = 0
        self._holes: defaultdict[int, list[int]] = defaultdict(list)
        """By their size, the starts of places that lists have left. Reusing them means never repacking the pool."""

    def reserve(self, rows: Ints, lengths: Ints) -> None:
        """Make room for each of the distinct `rows` to reach its length."""
        short = lengths > self._room[rows]
        if not short.any():
            return
        rows, rooms = rows[short], _ROOMS[_ROOMS.searchsorted(lengths[short])]
        kept = self.pool[self._places(rows)]
        self._vacate(rows)
        self.start[rows], self._room[rows] = list(map(self._occupy, rooms.tolist())), rooms
        if self._used > len(self.pool):
            self._cells.grow(2 * self._used, sys.maxsize)
            self.pool = self._cells.array
        self.pool[self._places(rows)] = kept

    def _occupy(self, room: int) -> int:
        if holes := self._holes[room]:
            return holes.pop()
        self._used += room
        return self._used - room

    def _vacate(self, rows: Ints) -> None:
        rows = rows[self._room[rows] > 0]
        self._cells.clear(_spread(self.start[rows], self._room[rows]))
        for start, room in zip(self.start[rows].tolist(), self._room[rows].tolist(), strict=True):
            self._holes[room].append(start)

    def _places(self, rows: Ints) -> Ints:
        return _spread(self.start[rows], self.length[rows])

    def grow(self, capacity: int, limit: int = 0) -> None:
        self.start, self.length, self._room = (
            np.pad(array, (0, capacity - len(array))) for array in (self.start, self.length, self._room)
        )

    def clear(self, rows: Ints) -> None:
        self._vacate(rows)
        self.length[rows] = self._room[rows] = 0

    def sizes(self, rows: Ints) -> Ints:
        return 8 + self.length[rows] * self.pool.itemsize

    def take(self, rows: Ints) -> memoryview:
        return memoryview(self.length[rows].tobytes() + self.pool[self._places(rows)].tobytes())

    def put(self, rows: Ints, stored: memoryview) -> None:
        lengths = np.frombuffer(stored, np.int64, len(rows))
        self.length[rows] = 0
        self.reserve(rows, lengths)
        self.length[rows] = lengths
        self.pool[self._places(rows)] = np.frombuffer(stored[lengths.nbytes :], self.pool.dtype)


def _spread(starts: Ints, lengths: Ints) -> Ints:
    """The indices of each of these spans in turn."""
    places: Ints = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    return places


class Objects(Generic[Value]):
    """A Python object per row, stored as opaque bytes."""

    layout = "bytes"

    def __init__(self, dump: Callable[[Value], bytes], load: Callable[[bytes], Value], typical_size: int) -> None:
        self.values: list[Value | None] = []
        self._dump, self._load, self._typical_size = dump, load, typical_size

    def grow(self, capacity: int, limit: int = 0) -> None:
        self.values += [None] * (capacity - len(self.values))

    def clear(self, rows: Ints) -> None:
        for row in rows:
            self.values[row] = None

    def sizes(self, rows: Ints) -> Ints:
        return np.full(len(rows), self._typical_size)

    def take(self, rows: Ints) -> memoryview:
        values = (self.values[row] for row in rows)
        return memoryview(msgspec.msgpack.encode([None if value is None else self._dump(value) for value in values]))

    def put(self, rows: Ints, stored: memoryview) -> None:
        for row, dumped in zip(rows, msgspec.msgpack.decode(stored, type=list[bytes | None]), strict=True):
            self.values[row] = None if dumped is None else self._load(dumped)
