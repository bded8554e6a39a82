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
from learners.market.samples import DAY_US
from learners.risk.bars import FLOW, Bars
from learners.risk.lines import Lines
from state.arrays import ArrayType, Floats
from state.table import Table

_VALUE_KEPT, _FLOW_KEPT = 0.5 ** (1 / 20), 0.5 ** (1 / 500)
_MIN_TRADES = 10
_LEAST_VARIETY = 0.05
_SUMS = np.dtype([("bars", np.float64), ("value", np.float64), *FLOW])
Sums = Annotated[NDArray[np.void], ArrayType(_SUMS, 1)]


class State(NamedTuple):
    sums: Sums


class Liquidity:
    """Values are in the currency of the prices, and NaN for a symbol whose ticks carry no sizes."""

    def __init__(self, table: Table, bar_us: int, participation: float, max_impact: float) -> None:
        self._state = table.declare("liquidity", State)
        self._participation, self._max_impact = participation, max_impact
        self._bars_to_unwind = max(1.0, DAY_US / bar_us)

    @property
    def sums(self) -> Sums:
        return self._state.arrays.sums

    def run(self, bars: Bars, lines: Lines) -> None:
        """Learn a bar, and fill in its lines' traded value and price impact."""
        _learn(self.sums, bars, lines)

    def position_cap(self, lines: Lines) -> Floats:
        with np.errstate(divide="ignore"):
            per_bar = np.fmin(self._participation * lines["traded_value"], self._max_impact / lines["price_impact"])
        cap: Floats = per_bar * self._bars_to_unwind
        return cap


@helper
def usual_value(sums: Any) -> float:
    return float(sums["value"] / sums["bars"]) if sums["value"] > 0 else math.nan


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
def _learn(state: Sums, bars: Bars, lines: Lines) -> None:
    for line in lines:
        sums, bar = state[line["row"]], bars[line["row"]]
        sums["bars"] = sums["bars"] * _VALUE_KEPT + 1
        sums["value"] = sums["value"] * _VALUE_KEPT + bar["value"]
        if bar["trades"]:
            sums["trades"] = sums["trades"] * _FLOW_KEPT + bar["trades"]
            sums["flow"] = sums["flow"] * _FLOW_KEPT + bar["flow"]
            sums["flow_squared"] = sums["flow_squared"] * _FLOW_KEPT + bar["flow_squared"]
            sums["flow_cubed"] = sums["flow_cubed"] * _FLOW_KEPT + bar["flow_cubed"]
            sums["moved"] = sums["moved"] * _FLOW_KEPT + bar["moved"]
            sums["moved_by_flow"] = sums["moved_by_flow"] * _FLOW_KEPT + bar["moved_by_flow"]
        line["traded_value"], line["price_impact"] = usual_value(sums), _impact(sums)
