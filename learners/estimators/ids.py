"""Checks the ids of users and items, and numbers them from 1."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from learners.estimators import inputs
from learners.jit import kernel
from state.arrays import AnyArray, Floats, Ints


@kernel
def _distinct(ids: Ints, slots: Ints, places: Ints, distinct: Ints) -> int:
    """Like `np.unique` with its inverse, but with no sort. `slots` is zeros, a power of two and more than `ids`."""
    count = 0
    for event in range(len(ids)):
        slot = (ids[event] * 0x2545F4914F6CDD1D >> 32) & (len(slots) - 1)
        while slots[slot] and distinct[slots[slot] - 1] != ids[event]:
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            distinct[count] = ids[event]
            count += 1
            slots[slot] = count
        places[event] = slots[slot] - 1
    return count


def read_ids(values: Any, name: str, count: int) -> tuple[list[Hashable], Ints | slice]:
    """A list of ids, and each event's place in it."""
    array: AnyArray = inputs.one_each(np.asarray(values, None if hasattr(values, "dtype") else object), name, count)
    if np.can_cast(array.dtype, np.int64):
        slots, places, distinct = np.zeros(2 << count.bit_length(), np.int64), *np.empty((2, count), np.int64)
        found = _distinct(np.require(array, np.int64, ["C", "W"]), slots, places, distinct)
        return distinct[:found].tolist(), places
    ids = array.tolist()
    for key in set(ids):
        check_id(key, name)
    return ids, slice(None)


def check_id(key: Hashable, name: str) -> None:
    hash(key)
    if key is None or key != key:
        raise ValueError(f"`{name}` has a missing id: {key!r}")


def numbered(numbers: dict[Hashable, int], ids: list[Hashable]) -> Floats:
    return np.array([numbers.setdefault(key, len(numbers) + 1) for key in ids], np.float64)
