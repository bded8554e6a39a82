"""Scores each label against what the blend and each member served for it."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import kernel
from learners.market.horizon import Heard
from learners.ops import NO_SLOT
from learners.trading.periods import Periods, with_room
from state.arrays import ArrayType, Floats2, Floats3, Ints, Ints2

# The columns of the sums. The last three repeat for each forecaster: the blend, then its members.
LABELS, SQUARES, SCALED_SQUARES, COVERED, PNL, GAIN, AGREEMENT, BET_SQUARES = range(8)
EACH = 3
_BET_MEMORY = 500  # Labels over which a forecaster's usual size is measured.
_LARGEST_OUTCOME = 20.0  # In predicted standard deviations.
_LARGEST_FORECAST = 1e3
_NO_HOLDOUT = -(1 << 62)

_TALLY = np.dtype(
    [*((name, np.float64) for name in ("labels", "mean_forecast", "mean_label")), ("last_end_us", np.int64)]
)


class State(NamedTuple):
    tally: Annotated[NDArray[np.void], ArrayType(_TALLY, 1)]
    served: Floats3
    served_us: Ints2
    """Less `_NO_HOLDOUT`, so that zero means a prediction made before this run, or before the model was ready."""
    usual_squares: Floats2
    separate: Ints
    """Labels that don't overlap, from the holdout on."""


class HorizonScores:
    """Sums by the time of each prediction. A label that spans the holdout belongs to neither side, and is left out."""

    def __init__(self, forecasters: int, slots: int, ready_after: int, holdout_us: int | None) -> None:
        self._width, self._ready_after = GAIN + EACH * forecasters, ready_after
        self._holdout_us = _NO_HOLDOUT if holdout_us is None else holdout_us
        self.periods = Periods(self._width, holdout_us)
        self._state = State(
            np.zeros(0, _TALLY),
            np.zeros((0, slots, forecasters)),
            np.zeros((0, slots), np.int64),
            np.zeros((0, forecasters)),
            np.zeros(0, np.int64),
        )

    def hear(self, heard: Heard) -> None:
        if heard.ops.row.max(initial=-1) >= len(self._state.tally):
            self._state = State._make(with_room(array, heard.ops.row) for array in self._state)
        most = int(np.count_nonzero(heard.ops.learn))
        ts_us, lines = np.empty(most, np.int64), np.empty((most, self._width))
        count = _score(self._state, heard, self._ready_after, self._holdout_us, ts_us, lines)
        self.periods.add(ts_us[:count], lines[:count])

    def separate_labels(self) -> int:
        """How many horizons fit end to end in the judged part of the longest history."""
        return int(self._state.separate.max(initial=0))


@kernel
def _score(state: State, heard: Heard, ready_after: int, holdout_us: int, ts_us: Ints, lines: Floats2) -> int:
    ops, count, forecasters = heard.ops, 0, state.served.shape[2]
    for op in range(len(ops.row)):
        row, slot = ops.row[op], heard.slot[op]
        if slot == NO_SLOT:
            continue
        served, tally = state.served[row, slot], state.tally[row]
        if not ops.learn[op]:
            ready = heard.learned[op] >= ready_after and heard.lower[op] <= heard.upper[op]
            state.served_us[row, slot] = ops.ts_us[op] - _NO_HOLDOUT if ready else 0
            if heard.learned[op] == 0:  # The row may have been another symbol's.
                tally.labels = 0.0
            for each in range(forecasters):
                forecast = heard.predicted[op, each]
                served[each] = (
                    0.0 if math.isnan(forecast) else min(max(forecast, -_LARGEST_FORECAST), _LARGEST_FORECAST)
                )
            continue
        made_us, label = state.served_us[row, slot] + _NO_HOLDOUT, ops.label[op]
        if made_us == _NO_HOLDOUT or made_us < holdout_us <= ops.ts_us[op]:
            continue
        if made_us >= holdout_us and (tally.labels == 0 or made_us >= tally.last_end_us or not state.separate[row]):
            state.separate[row] += 1
            tally.last_end_us = ops.ts_us[op]

        line = lines[count]
        ts_us[count] = made_us
        count += 1
        scale = 1 / heard.volatility[op] if heard.volatility[op] > 1e-30 else 0.0
        outcome = min(max(label * scale, -_LARGEST_OUTCOME), _LARGEST_OUTCOME)
        line[LABELS], line[SQUARES], line[SCALED_SQUARES] = 1.0, label * label, outcome * outcome
        line[COVERED] = heard.lower[op] <= label <= heard.upper[op]
        # Welford's step, so the sum is exactly that of the products about the symbol's means so far.
        tally.labels += 1
        surprise = label - tally.mean_label
        tally.mean_label += surprise / tally.labels
        tally.mean_forecast += (served[0] - tally.mean_forecast) / tally.labels
        line[PNL] = (served[0] - tally.mean_forecast) * surprise
        share = 1 / min(tally.labels, _BET_MEMORY)
        for each in range(forecasters):
            forecast = served[each] * scale
            usual = (1 - share) * state.usual_squares[row, each] + share * forecast * forecast
            state.usual_squares[row, each] = usual
            bet = forecast / math.sqrt(usual) if usual > 1e-200 else 0.0
            line[GAIN + EACH * each] = served[each] * (2 * label - served[each])
            line[AGREEMENT + EACH * each] = bet * outcome
            line[BET_SQUARES + EACH * each] = bet * bet
    return count
