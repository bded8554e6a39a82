"""From a closed bar's prices to returns: who is in the universe, and which jumps to believe.

The gate judges each symbol alone, and holds a crash just as it holds a bad print. Here the other symbols and the
traded value can vouch for a jump in its own bar. No later tick is consulted, though some have usually arrived.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from learners.market.prices import looks_like_split
from learners.risk.bars import Bars
from state.arrays import ArrayType, Bools, Floats, Ints
from state.table import Table

SUSPECTS = (None, "price_jump", "split", "gap")
_JUMP, _SPLIT, _GAP = 1, 2, 3

_JUMP_DEVIATIONS = 8.0
_BROAD_DEVIATIONS = 3.0  # When most symbols move this far the same way, the move is real.
_VALUE_SURGE = 3.0
_GAP_SPACINGS = 8.0
_BARS_TO_LEARN_PACE = 8
_PACE_MEMORY = 100

_SYMBOL = np.dtype(
    [(name, np.int64) for name in ("stay", "missed", "held_side", "signalled", "across_gap")]
    + [(name, np.float64) for name in ("price", "signal")]
)
_PACE = np.dtype([("bars", np.int64), ("number", np.int64), ("spacing", np.float64)])


class State(NamedTuple):
    symbol: Annotated[NDArray[np.void], ArrayType(_SYMBOL, 1)]


class Pace(NamedTuple):
    pace: Annotated[NDArray[np.void], ArrayType(_PACE, 1)]


class Moves(NamedTuple):
    priced: Bools
    change: Floats
    """The log return since the symbol's last price, or NaN."""
    span: Ints
    """How many closed bars that covers."""
    suspect: Ints
    """A place in SUSPECTS."""
    price: Floats
    signal: Floats
    after_gap: Bools

    def ordinary(self) -> Floats:
        """The returns that can be learned from."""
        return np.where(self.suspect == _GAP, np.nan, self.change)


class Returns:
    def __init__(self, symbols: Table, shared: Table, leave_after: int) -> None:
        self._state, self._pace = symbols.declare("returns", State), shared.declare("returns", Pace)
        self._leave_after = leave_after

    def universe(self, bars: Bars) -> Ints:
        """The rows that have a tick in this bar, or had one in a recent bar."""
        symbol = self._state.arrays.symbol[: len(bars)]
        ticked = bars["price"] + bars["held"] > 0
        symbol["price"][ticked & (symbol["stay"] == 0)] = 0.0  # A symbol that comes back starts a new series.
        symbol["stay"][ticked] = self._leave_after + 1
        symbol["price"] *= np.nan_to_num(np.exp(-bars["split"]))
        return np.flatnonzero(symbol["stay"])

    def members(self) -> Ints:
        return np.flatnonzero(self._state.arrays.symbol["stay"])

    def run(self, number: int, rows: Ints, bars: Bars, volatility: Floats, usual_value: Floats) -> Moves:
        count = len(rows)
        moves = Moves._make(np.zeros(count, kind) for kind in (bool, float, np.int64, np.int64, float, float, bool))
        _run(self._state.arrays, self._pace.arrays, number, rows, bars, volatility, usual_value, moves)
        return moves


@helper
def _follows_gap(pace: Any, number: int) -> bool:
    spacing, gap = float(number - pace["number"]), False
    if pace["bars"] and spacing <= 0:  # The clock was set back from a wrong date.
        gap = True
    elif pace["bars"]:
        gap = pace["bars"] > _BARS_TO_LEARN_PACE and spacing > _GAP_SPACINGS * pace["spacing"]
        counted = _GAP_SPACINGS * pace["spacing"] if gap else spacing
        pace["spacing"] += (counted - pace["spacing"]) / min(pace["bars"], _PACE_MEMORY)
    pace["number"] = number
    pace["bars"] += 1
    return gap


@helper
def _deviations(symbol: Any, price: float, volatility: float) -> float:
    if not (price > 0 and symbol["price"] > 0 and volatility > 0):
        return 0.0
    return math.log(price / symbol["price"]) / (volatility * math.sqrt(symbol["missed"] + 1))


@helper
def _broad_side(state: State, rows: Ints, bars: Bars, volatility: Floats) -> int:
    """1 or -1 if most symbols, and at least two, have moved far that way. Else 0."""
    ticked = up = down = 0
    for place in range(len(rows)):
        last = bars[place]["held"] or bars[place]["price"]
        deviations = _deviations(state.symbol[rows[place]], last, volatility[place])
        ticked += last > 0
        up += deviations > _BROAD_DEVIATIONS
        down += deviations < -_BROAD_DEVIATIONS
    needed = max(2, ticked // 2 + 1)
    return 1 if up >= needed else -1 if down >= needed else 0


@kernel
def _run(
    state: State, pace: Pace, number: int, rows: Ints, bars: Bars, volatility: Floats, usual_value: Floats, out: Moves
) -> None:
    gap, broad = _follows_gap(pace.pace[0], number), _broad_side(state, rows, bars, volatility)
    for place in range(len(rows)):
        symbol, bar = state.symbol[rows[place]], bars[place]
        symbol["stay"] -= 1
        symbol["across_gap"] |= gap or bar["reopened"] > 0
        out.after_gap[place] = symbol["across_gap"] > 0 and symbol["price"] > 0
        if bar["signalled"]:
            symbol["signal"], symbol["signalled"] = bar["signal"], 1
        price = bar["price"]
        if bar["held"]:
            jump = _deviations(symbol, bar["held"], volatility[place])
            lasts, surges = jump * symbol["held_side"] > 0, bar["value"] > _VALUE_SURGE * usual_value[place]
            modest = abs(jump) < _JUMP_DEVIATIONS and volatility[place] > 0
            if jump * broad > 0 or (price == 0 and (modest or lasts or surges)):
                price = bar["held"]
            else:
                out.suspect[place], symbol["held_side"] = _JUMP, 1 if jump > 0 else -1
        symbol["missed"] += 1
        out.change[place] = math.nan
        if price:
            if symbol["price"]:
                change = math.log(price / symbol["price"])
                far = not abs(change) < _JUMP_DEVIATIONS * volatility[place]
                if far and change * broad <= 0 and looks_like_split(change):
                    out.suspect[place] = _SPLIT
                else:
                    out.change[place], out.span[place] = change, symbol["missed"]
                    out.suspect[place] = _GAP if symbol["across_gap"] else out.suspect[place]
            symbol["price"], symbol["missed"], symbol["held_side"], symbol["across_gap"] = price, 0, 0, 0
        out.priced[place], out.price[place] = price > 0, symbol["price"] or math.nan
        out.signal[place] = symbol["signal"] if symbol["signalled"] else math.nan
