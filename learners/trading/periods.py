"""Sums by period of time, and arrays that grow with the number of symbols."""

import numpy as np

from state.arrays import AnyArray, Floats2, Ints


class Periods:
    """Sums of each column in the shortest periods of 2**k microseconds of which at most `most` hold anything.

    Lines may come in any order, so symbols that are replayed one after another still meet in the same periods.
    No period spans `border_us`.
    """

    def __init__(self, width: int, border_us: int | None = None, most: int = 4096) -> None:
        self._border_us, self._most, self._shift = border_us or 0, most, 0
        self._times: list[Ints] = [np.zeros(0, np.int64)]
        self._sums: list[Floats2] = [np.zeros((0, width))]
        self._unmerged = 0

    def add(self, ts_us: Ints, values: Floats2) -> None:
        if len(ts_us):
            ts_us, values = self._join_neighbours(ts_us, values)
            self._times.append(ts_us)
            self._sums.append(values)
            self._unmerged += len(ts_us)
            if self._unmerged > self._most:
                self.read()

    def read(self) -> tuple[Ints, Floats2]:
        """Each period's latest time and its sums, in order of time."""
        if self._unmerged:
            ts_us = np.concatenate(self._times)
            order = ts_us.argsort(kind="stable")
            ts_us = ts_us[order]
            while len(self._starts(ts_us)) > self._most:
                self._shift += 1
            ts_us, sums = self._join_neighbours(ts_us, np.concatenate(self._sums)[order])
            self._times, self._sums, self._unmerged = [ts_us], [sums], 0
        return self._times[0], self._sums[0]

    def _starts(self, ts_us: Ints) -> Ints:
        period = (ts_us - self._border_us) >> self._shift
        return np.flatnonzero(np.concatenate([[True], period[1:] != period[:-1]]))

    def _join_neighbours(self, ts_us: Ints, values: Floats2) -> tuple[Ints, Floats2]:
        starts = self._starts(ts_us)
        return np.maximum.reduceat(ts_us, starts), np.add.reduceat(values, starts)


def with_room(array: AnyArray, rows: Ints) -> AnyArray:
    """The array, or a copy that zeros make long enough for these rows."""
    needed = int(rows.max(initial=-1)) + 1
    if needed <= len(array):
        return array
    longer = np.zeros((max(needed, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
