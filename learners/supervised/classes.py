"""Each model's classes, numbered as they first appear, and the choice among them. A label is its JSON text."""

import functools
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
import numpy as np

from learners.jit import kernel
from state.arrays import Bools, Floats, Floats2, Ints, Ints2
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


@functools.lru_cache(4096)
def _hash(label: bytes) -> int:
    return int.from_bytes(blake2b(identity(label).encode(), digest_size=8).digest(), signed=True)


@functools.lru_cache(4096)
def spelled(labels: tuple[bytes, ...]) -> tuple[list[Any], list[str]]:
    """Classes as values, and as the keys of a JSON object."""
    return list(map(msgspec.json.decode, labels)), list(map(title, labels))


class State(NamedTuple):
    known: Ints
    hashes: Ints2
    """Of each class's identity."""


@kernel
def _number(state: State, rows: Ints, learn: Bools, hashes: Ints, numbers: Floats, known: Ints, new: Ints) -> int:
    """Gives how many operations brought a new class, and lists them in `new`."""
    count = 0
    for op in range(len(rows)):
        row, numbers[op] = rows[op], math.nan
        if learn[op]:
            number = state.known[row]
            for place in range(state.known[row]):
                number = place if state.hashes[row, place] == hashes[op] else number
            if number < state.hashes.shape[1]:
                numbers[op] = number
                if number == state.known[row]:
                    state.hashes[row, number], new[count] = hashes[op], op
                    state.known[row] += 1
                    count += 1
        known[op] = state.known[row]
    return count


class Classes:
    def __init__(self, table: Table, limit: int, costs: Mapping[str, float | dict[str, float]]) -> None:
        self._state = table.declare("class_ids", State, hashes=(limit,))
        self._labels = table.add("classes", Objects[list[bytes]](msgspec.msgpack.encode, msgspec.msgpack.decode, 64))
        self._costs = {
            identity(_encode(actual)): {identity(_encode(said)): each for said, each in cost.items()}
            if isinstance(cost, dict)
            else cost
            for actual, cost in costs.items()
        }

    def of(self, row: int) -> list[bytes]:
        return self._labels.values[row] or []

    def number(self, rows: Ints, learn: Bools, codes: Ints, labels: Sequence[bytes]) -> tuple[Floats, Ints]:
        """For each operation: the number of `labels[code]`, or NaN past the limit; and how many classes it knows."""
        hashes = np.fromiter(map(_hash, labels), np.int64, len(labels))
        numbers, known, new = np.empty(len(rows)), np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
        for op in new[: _number(self._state.arrays, rows, learn, hashes[codes], numbers, known, new)].tolist():
            self._labels.values[rows[op]] = [*self.of(rows[op]), labels[codes[op]]]
        return numbers, known

    def weigh_costs(self, rows: Ints, probabilities: Floats2, known: Ints, chosen: Ints) -> None:
        """If there are costs, choose the class with the least expected cost. A tie goes to the one seen first."""
        for row in np.unique(rows).tolist() if self._costs else ():
            lines, names = (rows == row).nonzero()[0], list(map(identity, self.of(row)))
            expected = np.zeros((len(lines), max(1, len(names))))
            for place, actual in enumerate(names):
                expected += probabilities[lines, place, None] * [self._cost(actual, said) for said in names]
            expected[np.arange(expected.shape[1]) >= known[lines, None]] = np.inf
            chosen[lines] = np.where(known[lines] > 0, expected.argmin(axis=1), -1)

    def _cost(self, actual: str, said: str) -> float:
        cost, wrong = self._costs.get(actual, 1.0), float(actual != said)
        return cost.get(said, wrong) if isinstance(cost, dict) else cost * wrong
