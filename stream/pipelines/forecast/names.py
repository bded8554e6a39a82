"""Output ids, which belong to the key and stay unique when it is forgotten and comes back."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from state.arrays import Bools, Ints, Ints2
from state.table import Table
from stream.blocks import Coded, distinct

_BUCKETS = 4096


class Birth(NamedTuple):
    named: Bools
    ts_us: Ints
    generation: Ints


class Erasures(NamedTuple):
    times: Ints2
    """By a hash of the key, which may not be kept. So erasing one key seldom changes another's ids."""


class Names:
    """A key's ids start with its first time, and with a number that has grown since any earlier life of it."""

    def __init__(self, keys: Table, shared: Table) -> None:
        self._keys, self._shared = keys, shared
        self._births = keys.declare("birth", Birth)
        self._erasures = shared.declare("erasures", Erasures, times=(_BUCKETS,))
        self._spelled: defaultdict[int | str, dict[int, str]] = defaultdict(dict)

    def name_new(self, rows: Ints, ts_us: Ints) -> None:
        births = self._births.arrays
        if births.named[rows].all():
            return
        for row, first in zip(*np.unique(rows, return_index=True), strict=True):
            if not births.named[row]:
                births.named[row], births.ts_us[row] = True, ts_us[first]
                erasures = self._erasures.arrays.times[0, _bucket(str(self._keys.keys[row]))]
                births.generation[row] = self._keys.evictions + erasures
                for spelled in self._spelled.values():
                    spelled.pop(row, None)

    def note_erasure(self, key: str) -> None:
        self._erasures.arrays.times[0, _bucket(key)] += 1
        self._shared.changed[0] = True
        self._spelled.clear()

    def columns(self, rows: Ints, horizons: Sequence[int | str]) -> tuple[Coded, Coded]:
        """The key and the id's prefix of a message for each row and, within that, each horizon."""
        codes, found = distinct(rows)
        prefixes = []
        for horizon in horizons:
            spelled = self._spelled[horizon]
            prefixes += [spelled.get(row) or spelled.setdefault(row, self.prefix(row, horizon)) for row in found]
        keys = list(map(self._keys.keys.__getitem__, found))
        if len(horizons) == 1:
            return Coded(codes, keys), Coded(codes, prefixes)
        by_horizon = codes[:, None] + len(found) * np.arange(len(horizons))
        return Coded(codes.repeat(len(horizons)), keys), Coded(by_horizon.ravel(), prefixes)

    def prefix(self, row: int, horizon: int | str | None) -> str:
        births = self._births.arrays
        return f"{self._keys.keys[row]}:{births.ts_us.item(row)}.{births.generation.item(row)}:{horizon or ''}:"


def _bucket(key: str) -> int:
    return zlib.crc32(key.encode()) % _BUCKETS
