"""Beta to the market, from returns over the same spans, and a second beta for large market moves.

Each is a weighted regression through the origin, shrunk toward a prior by as much as its residuals leave in doubt
(Vasicek 1973). The ordinary beta is the mean of a quick and a slow one.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from learners.risk.lines import Lines
from state.arrays import ArrayType, Bools, Floats
from state.table import Table

_QUICK, _SLOW, _LARGE = range(3)
_KEPT = 0.5 ** (1 / np.array([15.0, 120.0, 100.0]))  # Half-lives count observations: for _LARGE, only large moves.
_PRIOR_VARIANCE = 0.7**2
_USUAL_ERROR = 0.2
_LARGEST_RESIDUAL = 3.0  # In standard deviations. A larger one is news about the company, not about its beta.
_MIN_SPANS = 3
_SPANS_TO_KNOW_SCALE = 20

_SUMS = np.dtype([(name, np.float64) for name in ("weight", "market", "product", "residual")])
_SPAN = np.dtype([("own", np.float64), ("market", np.float64), ("bars", np.int64), ("learned", np.int64)])


class State(NamedTuple):
    span: Annotated[NDArray[np.void], ArrayType(_SPAN, 1)]
    """Returns since the last bar in which both the symbol and the market had a price."""
    sums: Annotated[NDArray[np.void], ArrayType(_SUMS, 2)]


class Beta:
    def __init__(self, table: Table, large_move: float) -> None:
        self._state = table.declare("beta", State, sums=(len(_KEPT),))
        self._large_move = float(large_move)

    def run(self, lines: Lines, market_priced: Bools, market: Floats) -> tuple[Floats, Floats]:
        """Both betas after each line. A return runs from the last price, and NaN spoils the span that it falls in."""
        beta, large = np.empty(len(lines)), np.empty(len(lines))
        _run(self._state.arrays, lines, market_priced, market, self._large_move, beta, large)
        return beta, large


@helper
def _shrunk(sums: Any, prior: float) -> float:
    if sums["market"] == 0:
        return prior
    doubt = sums["residual"] / sums["weight"] / _PRIOR_VARIANCE
    return float((sums["product"] + doubt * prior) / (sums["market"] + doubt))


@helper
def _beta(sums: Any) -> float:
    return (_shrunk(sums[_QUICK], 1.0) + _shrunk(sums[_SLOW], 1.0)) / 2


@helper
def _learn(sums: Any, learned: int, own: float, market: float, large_move: float) -> None:
    residual = own - _beta(sums) * market
    large, weight = False, 1.0
    if learned >= _SPANS_TO_KNOW_SCALE:
        large = market * market > large_move**2 * sums[_SLOW]["market"] / sums[_SLOW]["weight"]
        # An error in the beta itself grows with the market's move, and mustn't pass for news.
        usual = sums[_QUICK]["residual"] / sums[_QUICK]["weight"] + (_USUAL_ERROR * market) ** 2
        if residual != 0 and usual > 0:
            weight = min(1.0, _LARGEST_RESIDUAL * math.sqrt(usual) / abs(residual))
    for speed in range(_LARGE + large):
        each, kept = sums[speed], _KEPT[speed]
        share = 1.0 if speed == _LARGE else weight
        each["weight"] = each["weight"] * kept + share
        each["market"] = each["market"] * kept + share * market * market
        each["product"] = each["product"] * kept + share * market * own
        each["residual"] = each["residual"] * kept + share * residual * residual


@kernel
def _run(
    state: State, lines: Lines, market_priced: Bools, market: Floats, large_move: float, beta: Floats, large: Floats
) -> None:
    for place, line in enumerate(lines):
        span, sums = state.span[line["row"]], state.sums[line["row"]]
        span["bars"] += 1
        span["own"] += line["ordinary"] if line["priced"] else 0.0
        span["market"] += market[place] if market_priced[place] else 0.0
        if line["priced"] and market_priced[place]:
            if math.isfinite(span["own"] + span["market"]):
                scale = 1 / math.sqrt(span["bars"])
                _learn(sums, span["learned"], span["own"] * scale, span["market"] * scale, large_move)
                span["learned"] += 1
            span["own"], span["market"], span["bars"] = 0.0, 0.0, 0
        beta[place] = _beta(sums) if span["learned"] >= _MIN_SPANS else math.nan
        large[place] = _shrunk(sums[_LARGE], (beta[place] + 1) / 2) if span["learned"] >= _MIN_SPANS else math.nan
