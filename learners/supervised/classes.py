"""Each model's classes, numbered as they first appear, and the choice among them. A label is its JSON text."""

import functools
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from state.arrays import Floats, Floats2, Ints
from state.columns import Objects
from state.table import Table

_encode = msgspec.json.Encoder(order="sorted").encode


@functools.lru_cache(4096)
def identity(label: bytes) -> str:
    """The same for 1, 1.0 and "1", and for true and "True", since a CSV file has only text."""
    text = title(label)
    with suppress(ValueError):
        if math.isfinite(number := float(text)) and abs(number) < 2**53 and text[:2] not in _PADDED:
            return repr(number + 0.0)
    return text.lower() if text.lower() in ("true", "false") else text


_PADDED = {f"0{digit}" for digit in range(10)}


def title(label: bytes) -> str:
    value = msgspec.json.decode(label)
    return value if isinstance(value, str) else _encode(value).decode()


class Classes:
    def __init__(self, table: Table, limit: int, costs: Mapping[str, float | dict[str, float]]) -> None:
        self._limit = limit
        self._labels = table.add("classes", Objects[list[bytes]](msgspec.msgpack.encode, msgspec.msgpack.decode, 64))
        self._costs = {
            identity(_encode(actual)): {identity(_encode(said)): each for said, each in cost.items()}
            if isinstance(cost, dict)
            else cost
            for actual, cost in costs.items()
        }

    def of(self, row: int) -> list[bytes]:
        return self._labels.values[row] or []

    def spelled(self, row: int) -> tuple[list[Any], list[str]]:
        """The classes as values, and as the keys of a JSON object."""
        return list(map(msgspec.json.decode, self.of(row))), list(map(title, self.of(row)))

    def number(self, rows: Ints, labels: list[bytes], learn: Ints, all_rows: Ints) -> tuple[Floats, Ints]:
        """Each label's number, or NaN past the limit; and how many classes each operation, on `all_rows`, knows."""
        models, inverse = np.unique(all_rows, return_inverse=True)
        known = np.array([len(self.of(row)) for row in models.tolist()], np.int64)[inverse]
        pairs = list(zip(rows.tolist(), labels, strict=True))
        numbers: dict[tuple[int, bytes], float] = {}
        for row, label in dict.fromkeys(pairs):
            seen = list(map(identity, self.of(row)))
            if identity(label) in seen:
                numbers[row, label] = seen.index(identity(label))
            elif len(seen) < self._limit:
                numbers[row, label] = len(seen)
                self._labels.values[row] = [*self.of(row), label]
                first = learn[pairs.index((row, label))]
                known[first:] += all_rows[first:] == row
            else:
                numbers[row, label] = math.nan
        return np.fromiter(map(numbers.__getitem__, pairs), np.float64, len(pairs)), known

    def choose(self, rows: Ints, probabilities: Floats2, known: Ints) -> Ints:
        """The class with the least expected cost. A tie goes to the one seen first."""
        chosen: Ints = probabilities.argmax(axis=1)
        for row in np.unique(rows).tolist() if self._costs else ():
            lines, names = (rows == row).nonzero()[0], list(map(identity, self.of(row)))
            expected = np.zeros((len(lines), max(1, len(names))))
            for place, actual in enumerate(names):
                expected += probabilities[lines, place, None] * [self._cost(actual, said) for said in names]
            expected[np.arange(expected.shape[1]) >= known[lines, None]] = np.inf
            chosen[lines] = expected.argmin(axis=1)
        return chosen

    def _cost(self, actual: str, said: str) -> float:
        cost, wrong = self._costs.get(actual, 1.0), float(actual != said)
        return cost.get(said, wrong) if isinstance(cost, dict) else cost * wrong
