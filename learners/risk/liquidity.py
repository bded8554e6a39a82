"""Traded value, price impact, and the position that they allow.

Impact is Kyle's lambda: a trade of value v moves the log price by lambda v, beside noise. Feeds seldom say who
initiated a trade, and a side guessed from the price move would count the noise as impact. Squares need no side:
move² = noise² + lambda² v², so lambda² = cov(move², v) / cov(v², v).
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from state.arrays import ArrayType, Floats, Ints
from state.table import Table

FLOW = [(name, np.float64) for name in ("trades", "flow", "flow_squared", "flow_cubed", "moved", "moved_by_flow")]
"""Sums over trades of 1, v, v², v³, move² and move² v."""

_VALUE_KEPT, _FLOW_KEPT = 0.5 ** (1 / 20), 0.5 ** (1 / 500)
_MIN_TRADES = 10
_LEAST_VARIETY = 0.05
_DAY_US = 86_400e6
_SUMS = np.dtype([("bars", np.float64), ("value", np.float64), *FLOW])
_Sums = Annotated[NDArray[np.void], ArrayType(_SUMS, 1)]


class State(NamedTuple):
    sums: _Sums


class Depth(NamedTuple):
    """In the currency of the prices. NaN for a symbol whose ticks carry no sizes."""

    traded_value: Floats
    price_impact: Floats
    position_cap: Floats


class Liquidity:
    def __init__(self, table: Table, bar_us: int, participation: float, max_impact: float) -> None:
        self._state = table.declare("liquidity", State)
        self._participation, self._max_impact = participation, max_impact
        self._bars_to_unwind = max(1.0, _DAY_US / bar_us)

    def usual_value(self, rows: Ints) -> Floats:
        sums = self._state.arrays.sums
        usual: Floats = sums["value"][rows] / np.where(sums["value"][rows] > 0, sums["bars"][rows], np.nan)
        return usual

    def run(self, rows: Ints, bars: NDArray[np.void]) -> Depth:
        latest, impact = np.ones(len(rows), _SUMS), np.empty(len(rows))
        names = ["value", *(name for name, _ in FLOW)]
        latest[names] = bars[names]
        _learn(self._state.arrays.sums, rows, latest, impact)
        value = self.usual_value(rows)
        with np.errstate(divide="ignore"):
            per_bar = np.fmin(self._participation * value, self._max_impact / impact)
        return Depth(value, impact, per_bar * self._bars_to_unwind)


@helper
def note_trade(sums: Any, value: float, move: float) -> None:
    if not math.isnan(move):
        sums["trades"] += 1
        sums["flow"] += value
        sums["flow_squared"] += value * value
        sums["flow_cubed"] += value * value * value
        sums["moved"] += move * move
        sums["moved_by_flow"] += move * move * value


@helper
def _impact(sums: Any) -> float:
    if sums["trades"] < _MIN_TRADES:
        return math.nan
    mean, most = sums["flow"] / sums["trades"], sums["moved"] / sums["flow_squared"]
    variety = sums["flow_cubed"] - mean * sums["flow_squared"]
    # Trades of one size can't tell impact from noise, so all of the movement is charged to them.
    if variety < _LEAST_VARIETY * sums["flow_cubed"]:
        return math.sqrt(most)
    return math.sqrt(min(most, max(0.0, (sums["moved_by_flow"] - mean * sums["moved"]) / variety)))


@kernel
def _learn(state: _Sums, rows: Ints, latest: _Sums, impact: Floats) -> None:
    for place in range(len(rows)):
        sums, bar = state[rows[place]], latest[place]
        sums["bars"] = sums["bars"] * _VALUE_KEPT + 1
        sums["value"] = sums["value"] * _VALUE_KEPT + bar["value"]
        if bar["trades"]:
            sums["trades"] = sums["trades"] * _FLOW_KEPT + bar["trades"]
            sums["flow"] = sums["flow"] * _FLOW_KEPT + bar["flow"]
            sums["flow_squared"] = sums["flow_squared"] * _FLOW_KEPT + bar["flow_squared"]
            sums["flow_cubed"] = sums["flow_cubed"] * _FLOW_KEPT + bar["flow_cubed"]
            sums["moved"] = sums["moved"] * _FLOW_KEPT + bar["moved"]
            sums["moved_by_flow"] = sums["moved_by_flow"] * _FLOW_KEPT + bar["moved_by_flow"]
        impact[place] = _impact(sums)
