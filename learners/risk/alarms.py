"""Drift alarms on each symbol's volatility, and on how much the universe moves together."""

import math
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from learners.jit import kernel
from learners.monitoring.drift import Change, DriftDetector
from state.arrays import Bools, Floats, Floats2, Ints
from state.table import Table

_STEP_TO_DEVIATION = math.sqrt(math.pi) / 2  # From the mean absolute difference of two normal returns.
_MEMORIES = np.array([2000.0, 64.0])

_SIZE_TO_DEVIATION = math.sqrt(math.pi / 2)  # From the mean absolute normal return.
_SURGE_MEMORIES = np.array([500.0, 16.0])
_MOVES_TO_LEARN = 100
_SURGE, _CALM = 2.5, 1.25  # Recent moves against usual ones.
_LARGEST_MOVE = 6.0  # In usual moves, so that no lone jump makes a surge.


class Shift(NamedTuple):
    bar: int
    row: int | None
    watching: str
    before: float
    after: float


class Agreement(NamedTuple):
    bars: Ints
    means: Floats2


class Surge(NamedTuple):
    moves: Ints
    sizes: Floats2
    """The usual and the recent mean of absolute returns."""
    raised: Bools


class RiskAlarms:
    def __init__(self, symbols: Table, shared: Table) -> None:
        self._volatility = DriftDetector(symbols, "volatility_drift", 1)
        self._surge = symbols.declare("surge", Surge, sizes=(len(_SURGE_MEMORIES),))
        self._correlation = DriftDetector(shared, "correlation_drift", 1)
        self._agreement = shared.declare("agreement", Agreement, means=(len(_MEMORIES),))

    def run(self, bars: Ints, rows: Ints, returns: Floats) -> list[Shift]:
        """Each return comes with the place of its bar, in order. So do the shifts."""
        alarms = self._volatility.run(rows, returns[:, None])
        levels = {
            line: (float(before * _STEP_TO_DEVIATION), float(after * _STEP_TO_DEVIATION))
            for line, _, change, before, after in zip(*alarms, strict=True)
            if change >= Change.SPREAD_UP
        }
        surges, sizes = np.empty(len(rows), np.int64), np.empty((len(rows), len(_SURGE_MEMORIES)))
        for place in range(_watch_surges(self._surge.arrays, rows, returns, surges, sizes)):
            levels.setdefault(surges[place], tuple((_SIZE_TO_DEVIATION * sizes[place]).tolist()))
        shifts = [Shift(int(bars[line]), int(rows[line]), "volatility", *pair) for line, pair in levels.items()]
        return sorted(shifts + self._watch_correlation(bars, returns), key=attrgetter("bar"))

    def _watch_correlation(self, bars: Ints, returns: Floats) -> list[Shift]:
        """Watches how often pairs move the same way, which no change of volatility affects."""
        up, down = np.bincount(bars, returns > 0), np.bincount(bars, returns < 0)
        counted = np.flatnonzero(up + down >= 2)
        moved = (up + down)[counted]
        agreement = ((up - down)[counted] ** 2 - moved) / (moved * (moved - 1))
        state, shifts, start = self._agreement.arrays, [], 0
        for place in self._correlation.run(np.zeros(len(counted), np.int64), agreement[:, None]).line.tolist():
            _average(state, agreement[start : place + 1])
            before, after = np.sin(math.pi / 2 * state.means[0]).tolist()  # Sheppard's formula.
            shifts.append(Shift(int(counted[place]), None, "correlation", before, after))
            state.bars[0], state.means[0], start = _MEMORIES[1], state.means[0, 1], place + 1
        _average(state, agreement[start:])
        return shifts


@kernel
def _average(state: Agreement, agreements: Floats) -> None:
    for agreement in agreements:
        state.bars[0] += 1
        for speed in range(len(_MEMORIES)):
            state.means[0, speed] += (agreement - state.means[0, speed]) / min(state.bars[0], _MEMORIES[speed])


@kernel
def _watch_surges(state: Surge, rows: Ints, returns: Floats, found: Ints, found_sizes: Floats2) -> int:
    """A crisis lasts weeks. The drift detector needs months, and takes earlier storms for the series' nature."""
    count = 0
    for line, row in enumerate(rows):
        size, sizes = abs(returns[line]), state.sizes[row]
        if not size > 0:
            continue
        state.moves[row] += 1
        known, before = state.moves[row] > _MOVES_TO_LEARN, state.raised[row]
        if known:
            size = min(size, _LARGEST_MOVE * sizes[0])
        for speed in range(len(sizes)):
            sizes[speed] += (size - sizes[speed]) / min(state.moves[row], _SURGE_MEMORIES[speed])
        state.raised[row] = known and sizes[1] > (_CALM if before else _SURGE) * sizes[0]
        if state.raised[row] and not before:
            found[count], found_sizes[count, 0], found_sizes[count, 1] = line, sizes[0], sizes[1]
            count += 1
    return count
