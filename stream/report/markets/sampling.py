"""Bounded samples of what a run shows."""

import numpy as np

from state.arrays import Floats2, Ints


class Thinned:
    """Every 2**k-th line, with k as small as leaves at most `most`."""

    def __init__(self, width: int, most: int = 1000) -> None:
        self._most, self._stride, self.seen = most, 1, 0
        self.ts_us: Ints = np.zeros(0, np.int64)
        self.values: Floats2 = np.zeros((0, width))

    def add(self, ts_us: Ints, values: Floats2) -> None:
        kept = slice(-self.seen % self._stride, None, self._stride)
        self.seen += len(ts_us)
        self.ts_us, self.values = np.concatenate([self.ts_us, ts_us[kept]]), np.concatenate([self.values, values[kept]])
        while len(self.ts_us) > self._most:
            self.ts_us, self.values, self._stride = self.ts_us[::2], self.values[::2], 2 * self._stride


def coarser(ts_us: Ints, sums: Floats2, most: int) -> tuple[Ints, Floats2]:
    """Neighbouring periods joined, so that at most `most` are left."""
    starts = np.linspace(0, len(ts_us), min(most, len(ts_us)), endpoint=False).astype(np.int64)
    return np.maximum.reduceat(ts_us, starts), np.add.reduceat(sums, starts)
