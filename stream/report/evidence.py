"""Sums along a run in bounded memory, and how sure one can be of their mean."""

import math

import numpy as np
from scipy.special import stdtrit

from state.arrays import Floats, Floats2, Ints

_BATCHES = 40


class Trace:
    """Sums of each column in consecutive blocks of equal count. When there are too many, neighbours merge."""

    def __init__(self, width: int, most: int = 1024) -> None:
        self._most, self._block = most, 1
        self.ts_us: Ints = np.zeros(0, np.int64)
        """Of each block's last line."""
        self.sums: Floats2 = np.zeros((0, width))
        self.counts: Ints = np.zeros(0, np.int64)

    def add(self, ts_us: Ints, values: Floats2) -> None:
        if not len(ts_us):
            return
        counts = np.concatenate([self.counts, np.ones(len(ts_us), np.int64)])
        ends = np.cumsum(counts)
        while ends[-1] > self._most * self._block:
            self._block *= 2
        starts = np.flatnonzero(np.diff((ends - counts) // self._block, prepend=-1))
        self.ts_us = np.concatenate([self.ts_us, ts_us])[np.append(starts[1:], len(counts)) - 1]
        self.sums = np.add.reduceat(np.concatenate([self.sums, values]), starts)
        self.counts = np.add.reduceat(counts, starts)


def mean_with_error(sums: Floats, counts: Ints | Floats) -> tuple[float, float]:
    """By the means of a few long batches, which are nearly independent even where neighbouring values aren't.

    The error is widened for few batches as Student's t would have it, so 1.96 of them make a 95% interval.
    """
    sums, counts = sums[counts > 0], counts[counts > 0]
    if len(sums) < 4:
        return (float(sums.sum() / counts.sum()) if len(sums) else math.nan), math.inf
    starts = np.linspace(0, len(sums), min(_BATCHES, len(sums)), endpoint=False).astype(np.int64)
    totals, sizes = np.add.reduceat(sums, starts), np.add.reduceat(counts, starts)
    mean, freedom = float(totals.sum() / sizes.sum()), len(starts) - 1
    error = math.sqrt(float(((totals - mean * sizes) ** 2).sum()) * len(starts) / freedom) / float(sizes.sum())
    return mean, error * float(stdtrit(freedom, 0.975)) / 1.96
