"""Drift alarms on each symbol's volatility, and on how much the universe moves together."""

import math
from typing import NamedTuple

import numpy as np

from learners.monitoring.drift import Change, DriftDetector
from state.arrays import Bools, Floats, Floats2, Ints
from state.table import Table

_STEP_TO_DEVIATION = math.sqrt(math.pi) / 2  # From the mean absolute difference of two normal returns.
_MEMORIES = np.array([2000.0, 64.0])
_SHARED_ROW = np.zeros(1, np.int64)

_SIZE_TO_DEVIATION = math.sqrt(math.pi / 2)  # From the mean absolute normal return.
_SURGE_MEMORIES = np.array([500.0, 16.0])
_MOVES_TO_LEARN = 100
_SURGE, _CALM = 2.5, 1.25  # Recent moves against usual ones.
_LARGEST_MOVE = 6.0  # In usual moves, so that no lone jump makes a surge.


class Shift(NamedTuple):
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

    def run(self, rows: Ints, returns: Floats) -> list[Shift]:
        alarms = self._volatility.run(rows, returns[:, None])
        shifts = [
            Shift(int(rows[line]), "volatility", float(before * _STEP_TO_DEVIATION), float(after * _STEP_TO_DEVIATION))
            for line, _, change, before, after in zip(*alarms, strict=True)
            if change >= Change.SPREAD_UP
        ]
        shifted = {shift.row for shift in shifts}
        shifts += [surge for surge in self._watch_surges(rows, returns) if surge.row not in shifted]
        return shifts + self._watch_correlation(returns)

    def _watch_surges(self, rows: Ints, returns: Floats) -> list[Shift]:
        """A crisis lasts weeks. The drift detector needs months, and takes earlier storms for the series' nature."""
        moves, sizes, raised = self._surge.arrays
        moved = np.abs(returns) > 0
        rows, size = rows[moved], np.abs(returns[moved])
        moves[rows] += 1
        known = moves[rows] > _MOVES_TO_LEARN
        size = np.where(known, np.minimum(size, _LARGEST_MOVE * sizes[rows, 0]), size)
        sizes[rows] += (size[:, None] - sizes[rows]) / np.minimum(moves[rows, None], _SURGE_MEMORIES)
        usual, recent = sizes[rows].T
        before = raised[rows]
        raised[rows] = known & (recent > np.where(before, _CALM, _SURGE) * usual)
        surging = rows[raised[rows] & ~before].tolist()
        return [Shift(row, "volatility", *(_SIZE_TO_DEVIATION * sizes[row]).tolist()) for row in surging]

    def _watch_correlation(self, returns: Floats) -> list[Shift]:
        """Watches how often pairs move the same way, which no change of volatility affects."""
        up, down = np.count_nonzero(returns > 0), np.count_nonzero(returns < 0)
        moved = up + down
        if moved < 2:
            return []
        agreement = ((up - down) ** 2 - moved) / (moved * (moved - 1))
        bars, means = self._agreement.arrays
        bars[0] += 1
        means[0] += (agreement - means[0]) / np.minimum(bars[0], _MEMORIES)
        if not len(self._correlation.run(_SHARED_ROW, np.array([[agreement]])).line):
            return []
        before, after = np.sin(math.pi / 2 * means[0]).tolist()  # Sheppard's formula.
        bars[0], means[0] = _MEMORIES[1], means[0, 1]
        return [Shift(None, "correlation", before, after)]
