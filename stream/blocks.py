"""Many messages of one type, as columns. They become Structs only for a reader that needs those."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from state.arrays import AnyArray, Floats2, Ints

_FEW = 24


@dataclass(slots=True)
class Same:
    """One value for every message."""

    value: Any


@dataclass(slots=True)
class Coded:
    """Each message's value is `values[code]`."""

    codes: Ints
    values: Sequence[Any]


@dataclass(slots=True)
class Numbered:
    """Text and then a whole number, as in an id."""

    prefixes: "Column"
    serials: Ints


@dataclass(slots=True)
class Shares:
    """An object for each message, of the first `counts` of its `titles` and of the numbers on its line."""

    titles: Coded
    counts: Ints
    numbers: Floats2


Column = AnyArray | list[Any] | Same | Coded | Numbered | Shares


class Block(NamedTuple):
    """Nothing in it may change afterwards, so it holds no view of a table or of scratch space."""

    shape: type[msgspec.Struct]
    size: int
    keys: Column
    """The key that each message is published under."""
    columns: Sequence[Column]
    """In the order of the shape's fields."""

    def column(self, name: str) -> Column:
        return self.columns[self.shape.__struct_fields__.index(name)]

    def messages(self) -> Iterable[msgspec.Struct]:
        return map(self.shape, *[python_values(column, self.size) for column in self.columns])

    def parts(self, size: int) -> Iterator["Block"]:
        for start in range(0, self.size, size):
            keys, *columns = (_part(column, slice(start, start + size)) for column in (self.keys, *self.columns))
            yield Block(self.shape, min(size, self.size - start), keys, columns)


def _part(column: Any, span: slice) -> Any:
    match column:
        case Same():
            return column
        case Coded(codes, values):
            return Coded(codes[span], values)
        case Numbered(prefixes, serials):
            return Numbered(_part(prefixes, span), serials[span])
        case Shares(titles, counts, numbers):
            return Shares(_part(titles, span), counts[span], numbers[span])
    return column[span]


def distinct(rows: Ints) -> tuple[Ints, Ints]:
    """Codes for a `Coded`, and the rows to find its values for. A few rows aren't worth searching for repeats."""
    if len(rows) <= _FEW:
        return np.arange(len(rows)), rows
    if (rows == rows[0]).all():
        return np.zeros(len(rows), np.int64), rows[:1]
    found, codes = np.unique(rows, return_inverse=True)
    return codes, found


def factorized(values: list[Any]) -> tuple[Ints, list[Any]]:
    """Each value's place among the distinct ones, and those."""
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(places.__getitem__, values), np.int64, len(values)), list(places)


def taken(column: Any, places: Ints) -> Any:
    """Some of an array, a list, a `Coded` or a `Same`."""
    if isinstance(column, np.ndarray):
        return column.take(places, axis=0)
    if isinstance(column, Coded):
        return Coded(column.codes[places], column.values)
    return column if isinstance(column, Same) else list(map(column.__getitem__, places.tolist()))


def python_values(column: Column, size: int) -> Iterable[Any]:
    return _READERS[type(column)](column, size)


def _numbered(column: Numbered, size: int) -> Iterable[str]:
    parts = zip(python_values(column.prefixes, size), column.serials.tolist(), strict=True)
    return [f"{prefix}{serial}" for prefix, serial in parts]


def _shares(column: Shares, size: int) -> Iterable[dict[str, float]]:
    numbers = column.numbers[:, : column.counts.max(initial=0)].tolist()
    lines = zip(python_values(column.titles, size), column.counts.tolist(), numbers, strict=True)
    return [dict(zip(titles, line[:count], strict=False)) for titles, count, line in lines]


_READERS: dict[type, Callable[[Any, int], Iterable[Any]]] = {
    np.ndarray: lambda column, _: column.tolist(),
    list: lambda column, _: column,
    Same: lambda column, size: repeat(column.value, size),
    Coded: lambda column, _: map(column.values.__getitem__, column.codes.tolist()),
    Numbered: _numbered,
    Shares: _shares,
}
