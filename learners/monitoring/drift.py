"""Two-sided alarms on the level and the spread of many series, each judged against its own history.

A series is cut into blocks, and a block gives two measures: its mean, and the root of its mean absolute step.
The latest blocks form a window, and older ones a reference that a change in the window can't yet have touched.
The reference knows how far such windows stray by themselves, which allows for autocorrelation and for any scale.
"""

import math
from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from learners.prefetch import look_ahead
from state.arrays import ArrayType, Floats2, Floats4, Ints, Ints2
from state.table import Table

BLOCK = 32
WINDOW = 8
MIN_REFERENCE = 12
MEMORY = 1000
"""These three count blocks."""
THRESHOLD = 5.5
"""In standard deviations of a window's mean, once the reference is long."""
MAX_OUTLIER = 8.0
"""The most that a block counts for in the reference, in standard deviations of a block."""
LARGEST = 1e100

_LEVEL, _SPREAD = 0, 1
_SERIES = np.dtype(
    [(name, np.int64) for name in ("points", "blocks")] + [(name, np.float64) for name in ("total", "path", "last")]
)
_REFERENCE = np.dtype(
    [(name, np.float64) for name in ("mean", "variance", "last", "step_variance", "smoothed", "smoothed_variance")]
)


class Change(IntEnum):
    MEAN_UP = 0
    MEAN_DOWN = 1
    SPREAD_UP = 2
    SPREAD_DOWN = 3


CHANGES = tuple(change.name.lower() for change in Change)
"""The name of each `Change`, by its number."""


class Alarms(NamedTuple):
    """Parallel arrays, ordered by line and then column."""

    line: Ints
    column: Ints
    change: Ints
    """A `Change`."""
    before: NDArray[np.float64]
    """The reference's mean or, for a change of spread, its typical absolute step from one point to the next."""
    after: NDArray[np.float64]
    """The same over the newer half of the window."""


class State(NamedTuple):
    series: Annotated[NDArray[np.void], ArrayType(_SERIES, 2)]
    window: Floats4
    reference: Annotated[NDArray[np.void], ArrayType(_REFERENCE, 3)]


class DriftDetector:
    """Watches `width` series for each key, with a budget of one false alarm in 100,000 points of a stable series.

    `overlap` is how many consecutive labels share a return: the horizon in ticks, or 1 if none or unknown.
    It only lengthens the blocks; the correlation itself is measured. A series starts afresh after an alarm.
    """

    def __init__(self, table: Table, name: str, width: int, overlap: int = 1) -> None:
        if width < 1 or overlap < 0:
            raise ValueError(f"width must be positive and overlap not negative, not {width} and {overlap}")
        self._width, self._block = width, max(BLOCK, int(overlap))
        self._state = table.declare(name, State, series=(width,), window=(width, 2, WINDOW), reference=(width, 2))

    def run(self, rows: Ints, values: Floats2) -> Alarms:
        """`values` has a line for each observation and a column for each series, with NaN for no value."""
        if values.shape != (len(rows), self._width):
            raise ValueError(f"expected values of shape {(len(rows), self._width)}, not {values.shape}")
        found, sizes = np.empty((values.size, 3), np.int64), np.empty((values.size, 2))
        count = _run_detector(self._state.arrays, rows, values, self._block, found, sizes)
        return Alarms(*found[:count].T.copy(), *sizes[:count].T.copy())


@kernel
def _run_detector(state: State, rows: Ints, values: Floats2, block: int, found: Ints2, sizes: Floats2) -> int:
    count = 0
    for line in range(len(rows)):
        look_ahead((state.series,), rows, line)
        row = rows[line]
        for column in range(values.shape[1]):
            value, series = values[line, column], state.series[row, column]
            if not abs(value) < LARGEST:
                continue
            if series["points"]:
                series["path"] += abs(value - series["last"])
            series["last"] = value
            series["total"] += value
            series["points"] += 1
            if series["points"] < block:
                continue
            change = _close_block(state, row, column, block)
            if change >= 0:
                found[count, 0], found[count, 1], found[count, 2] = line, column, change
                sizes[count, 0], sizes[count, 1] = _before_and_after(state, row, column, change // 2)
                series["blocks"] = 0
                count += 1
    return count


@helper
def _close_block(state: State, row: int, column: int, block: int) -> int:
    """Move the finished block into the window, and return the `Change` that the window shows, or -1."""
    series, window = state.series[row, column], state.window[row, column]
    place = series["blocks"] % WINDOW
    series["blocks"] += 1
    known = series["blocks"] - WINDOW
    if known > 0:
        for measure in (_LEVEL, _SPREAD):
            _add_to_reference(state, row, column, measure, window[measure, place], known)
    window[_LEVEL, place] = series["total"] / block
    # Steps ignore a shift of the level, and stay nearly independent where the points are not.
    window[_SPREAD, place] = math.sqrt(series["path"] / (block - 1))
    series["points"], series["total"], series["path"] = 0, 0.0, 0.0
    if known < MIN_REFERENCE:
        return -1
    shift, limit = _compare(state, row, column, _SPREAD, known)
    if abs(shift) > limit:
        return 2 * _SPREAD + (shift < 0)
    # A noisier window has a noisier mean, which is no change of level.
    usual = state.reference[row, column, _SPREAD]["mean"]
    noise = (1 + shift / usual) ** 2 if shift > 0 and usual > 0 else 1.0
    shift, limit = _compare(state, row, column, _LEVEL, known)
    return 2 * _LEVEL + (shift < 0) if abs(shift) > limit * min(noise, 1.5) else -1


@helper
def _add_to_reference(state: State, row: int, column: int, measure: int, value: float, known: int) -> None:
    reference = state.reference[row, column, measure]
    if known == 1:
        reference["mean"] = reference["last"] = value
        reference["variance"] = reference["step_variance"] = 0.0
        reference["smoothed"] = reference["smoothed_variance"] = 0.0
        return
    deviation = value - reference["mean"]
    if known > MIN_REFERENCE and reference["variance"] > 0:
        most = MAX_OUTLIER * math.sqrt(reference["variance"])
        deviation = min(max(deviation, -most), most)
        value = reference["mean"] + deviation
    share, step_share = 1 / min(known, MEMORY), 1 / min(known - 1, MEMORY)
    reference["mean"] += share * deviation
    reference["variance"] += step_share * ((1 - share) * deviation**2 - reference["variance"])
    reference["step_variance"] += step_share * ((value - reference["last"]) ** 2 - reference["step_variance"])
    reference["last"] = value
    # At this speed, an exponential mean of independent blocks varies as much as a window's mean.
    reference["smoothed"] += 2 / (WINDOW + 1) * (deviation - reference["smoothed"])
    reference["smoothed_variance"] += step_share * (reference["smoothed"] ** 2 - reference["smoothed_variance"])


@helper
def _compare(state: State, row: int, column: int, measure: int, known: int) -> tuple[float, float]:
    """How far the window's mean is from the reference's, and how far chance could take it."""
    reference = state.reference[row, column, measure]
    variance, blocks = reference["variance"], min(known, MEMORY)
    correlation = max(0.0, 1 - reference["step_variance"] / (2 * variance)) if variance > 0 else 0.0
    inflation = 0.0
    for lag in range(WINDOW - 1, 0, -1):
        inflation = (inflation + 2 * (1 - lag / WINDOW)) * correlation
    # The first term takes the blocks for an autoregression; the second catches a longer memory than that.
    straying = max(variance * (1 + inflation) / WINDOW, reference["smoothed_variance"]) * (1 + WINDOW / blocks)
    # Student's quantile, nearly: a reference with few independent blocks proves little.
    freedom = max(1.0, blocks * (1 - correlation) / (1 + correlation))
    limit = math.sqrt(straying * freedom * math.expm1(THRESHOLD**2 / freedom))
    limit = max(limit, 1e-9 * abs(reference["mean"]), 1e-150)
    # Clipped so, half of the window or less can't raise an alarm, however wild it is.
    total = 0.0
    for place in range(WINDOW):
        total += min(max(state.window[row, column, measure, place] - reference["mean"], -1.9 * limit), 1.9 * limit)
    return total / WINDOW, limit


@helper
def _before_and_after(state: State, row: int, column: int, measure: int) -> tuple[float, float]:
    before, after = state.reference[row, column, measure]["mean"], 0.0
    for age in range(WINDOW // 2):
        after += state.window[row, column, measure, (state.series[row, column]["blocks"] - 1 - age) % WINDOW]
    after /= WINDOW // 2
    return (before**2, after**2) if measure == _SPREAD else (before, after)
