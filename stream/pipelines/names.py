"""Output ids, which belong to the key and stay unique when it is forgotten and comes back."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from state.arrays import AnyArray, Bools, Ints, Ints2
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


class _Spelled:
    """Each row's key and prefixes, as arrays: unlike a dict, they can be read for many rows at once. Not state."""

    def __init__(self) -> None:
        self.known: Bools = np.zeros(0, np.bool_)
        self.texts: AnyArray = np.empty((0, 1), object)

    def grow(self, rows: int, width: int) -> None:
        texts = np.empty((rows, width), object)
        texts[: len(self.texts)] = self.texts
        self.known, self.texts = np.pad(self.known, (0, rows - len(self.known))), texts

    def forget(self, row: int) -> None:
        self.known[row : row + 1], self.texts[row : row + 1] = False, None


class Names:
    """A key's ids start with its first time, and with a number that has grown since any earlier life of it."""

    def __init__(self, keys: Table, shared: Table) -> None:
        self._keys, self._shared = keys, shared
        self._births = keys.declare("birth", Birth)
        self._erasures = shared.declare("erasures", Erasures, times=(_BUCKETS,))
        self._spelled = _Spelled()

    def name_new(self, rows: Ints, ts_us: Ints) -> None:
        births = self._births.arrays
        unnamed = (~births.named[rows]).nonzero()[0][::-1]  # Backwards, as a row's last assignment stays.
        if not len(unnamed):
            return
        new = rows[unnamed]
        buckets = [_bucket(str(self._keys.keys[row])) for row in new.tolist()]
        births.named[new], births.ts_us[new] = True, ts_us[unnamed]
        births.generation[new] = self._keys.evictions + self._erasures.arrays.times[0, buckets]
        self._spelled.known[new[new < len(self._spelled.known)]] = False

    def note_erasure(self, key: str) -> None:
        self._erasures.arrays.times[0, _bucket(key)] += 1
        self._shared.changed[0] = True
        self._spelled.forget(self._keys.rows[key])

    def columns(self, rows: Ints, horizons: Sequence[int | str]) -> tuple[Coded, Coded]:
        """The key and the id's prefix of a message for each row and, within that, each horizon. Those never vary."""
        codes, found = distinct(rows)
        spelled = self._spelled
        if len(spelled.known) < len(self._keys.keys):
            spelled.grow(2 * len(self._keys.keys), 1 + len(horizons))
        for row in found[~spelled.known[found]].tolist():
            spelled.texts[row] = self._keys.keys[row], *[self.prefix(row, horizon) for horizon in horizons]
            spelled.known[row] = True
        texts = spelled.texts.take(found, axis=0).T
        keys, prefixes = texts[0].tolist(), texts[1:].ravel().tolist()
        if len(horizons) == 1:
            return Coded(codes, keys), Coded(codes, prefixes)
        by_horizon = codes[:, None] + len(found) * np.arange(len(horizons))
        return Coded(codes.repeat(len(horizons)), keys), Coded(by_horizon.ravel(), prefixes)

    def prefix(self, row: int, horizon: int | str | None) -> str:
        births = self._births.arrays
        return f"{self._keys.keys[row]}:{births.ts_us.item(row)}.{births.generation.item(row)}:{horizon or ''}:"


def _bucket(key: str) -> int:
    return zlib.crc32(key.encode()) % _BUCKETS
