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
from learners.risk.lines import Lines
from learners.risk.liquidity import Sums, usual_value
from state.arrays import ArrayType, Floats, Ints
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
_Symbols = Annotated[NDArray[np.void], ArrayType(_SYMBOL, 1)]
_Paces = Annotated[NDArray[np.void], ArrayType(_PACE, 1)]


class State(NamedTuple):
    symbol: _Symbols


class Pace(NamedTuple):
    pace: _Paces


class Returns:
    def __init__(self, symbols: Table, shared: Table, leave_after: int) -> None:
        self._state, self._pace = symbols.declare("returns", State), shared.declare("returns", Pace)
        self._leave_after = leave_after

    def members(self) -> Ints:
        return np.flatnonzero(self._state.arrays.symbol["stay"])

    def run(self, number: int, order: Ints, bars: Bars, volatility: Floats, values: Sums, lines: Lines) -> Lines:
        """Fill a line for each row of `order` that ticked in this bar or a recent one, and return those lines.

        `bars`, `volatility` and `values` go by row, and `lines` are zeros.
        """
        symbols, pace = self._state.arrays.symbol, self._pace.arrays.pace
        return lines[: _run(symbols, pace, self._leave_after, number, order, bars, volatility, values, lines)]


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
def _list_universe(symbols: _Symbols, leave_after: int, order: Ints, bars: Bars, lines: Lines) -> int:
    count = 0
    for row in order:
        symbol, bar = symbols[row], bars[row]
        if bar["price"] + bar["held"] > 0:
            # A symbol that comes back starts a new series, as does one that has split by an unknown ratio.
            continues = symbol["stay"] > 0 and not math.isnan(bar["split"])
            symbol["price"] = symbol["price"] * math.exp(-bar["split"]) if continues else 0.0
            symbol["stay"] = leave_after + 1
        if symbol["stay"]:
            symbol["stay"] -= 1
            lines[count]["row"] = row
            count += 1
    return count


@helper
def _broad_side(symbols: _Symbols, bars: Bars, volatility: Floats, lines: Lines) -> int:
    """1 or -1 if most symbols, and at least two, have moved far that way. Else 0."""
    ticked = up = down = 0
    for line in lines:
        row = line["row"]
        last = bars[row]["held"] or bars[row]["price"]
        deviations = _deviations(symbols[row], last, volatility[row])
        ticked += last > 0
        up += deviations > _BROAD_DEVIATIONS
        down += deviations < -_BROAD_DEVIATIONS
    needed = max(2, ticked // 2 + 1)
    return 1 if up >= needed else -1 if down >= needed else 0


@helper
def _judge(symbol: Any, bar: Any, volatility: float, value: float, broad: int, line: Any) -> None:
    price = bar["price"]
    if bar["held"]:
        jump = _deviations(symbol, bar["held"], volatility)
        lasts, surges = jump * symbol["held_side"] > 0, bar["value"] > _VALUE_SURGE * value
        modest = abs(jump) < _JUMP_DEVIATIONS and volatility > 0
        if jump * broad > 0 or (price == 0 and (modest or lasts or surges)):
            price = bar["held"]
        else:
            line["suspect"], symbol["held_side"] = _JUMP, 1 if jump > 0 else -1
    symbol["missed"] += 1
    line["change"] = line["ordinary"] = line["step"] = math.nan
    if price:
        if symbol["price"]:
            change = math.log(price / symbol["price"])
            far = not abs(change) < _JUMP_DEVIATIONS * volatility
            if far and change * broad <= 0 and looks_like_split(change):
                line["suspect"] = _SPLIT
            else:
                line["change"], line["span"] = change, symbol["missed"]
                if symbol["across_gap"]:
                    line["suspect"] = _GAP
                else:
                    line["ordinary"], line["step"] = change, change / math.sqrt(symbol["missed"])
        symbol["price"], symbol["missed"], symbol["held_side"], symbol["across_gap"] = price, 0, 0, 0
    line["priced"], line["price"] = price > 0, symbol["price"] or math.nan


@kernel
def _run(
    symbols: _Symbols,
    pace: _Paces,
    leave_after: int,
    number: int,
    order: Ints,
    bars: Bars,
    volatility: Floats,
    values: Sums,
    lines: Lines,
) -> int:
    universe = lines[: _list_universe(symbols, leave_after, order, bars, lines)]
    gap, broad = _follows_gap(pace[0], number), _broad_side(symbols, bars, volatility, universe)
    for line in universe:
        row = line["row"]
        symbol, bar = symbols[row], bars[row]
        symbol["across_gap"] |= gap or bar["reopened"] > 0
        line["after_gap"] = symbol["across_gap"] > 0 and symbol["price"] > 0
        if bar["signalled"]:
            symbol["signal"], symbol["signalled"] = bar["signal"], 1
        line["signal"] = symbol["signal"] if symbol["signalled"] else math.nan
        line["spread"] = bar["spread"] if bar["price"] > 0 else math.nan
        _judge(symbol, bar, volatility[row], usual_value(values[row]), broad, line)
    return len(universe)
