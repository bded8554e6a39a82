"""The distribution of the portfolio's next return, by filtered historical simulation.

Optimised weights always look safer to their own covariance than they are. So the model's volatility is scaled by
how large the portfolio's returns have really been, and the shape comes from those returns too.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from learners.jit import helper, kernel
from learners.risk.portfolio.settings import PortfolioSettings
from state.arrays import Floats, Floats2, Ints
from state.table import Table

_KEPT_BARS = 1000
_SCALE_DECAY = 0.5 ** (1 / 40)
_SCALE_PRIOR_BARS = 3
_SHAPE_PRIOR_BARS = 50
_LARGEST_SCALING_SCORE = 4.0
_LARGEST_SCORE = 10.0
_LOGISTIC_SCALE = math.sqrt(3) / math.pi  # The shape before any return is seen: unit variance, and heavy tails.


class _Shared(NamedTuple):
    scores: Floats2
    ranked: Floats2
    """The same scores, from the lowest up."""
    squares: Floats
    mass: Floats
    model_volatility: Floats
    value_at_risk: Floats
    bars: Ints
    breaches: Ints


class ReturnDistribution:
    def __init__(self, shared: Table, settings: PortfolioSettings) -> None:
        self._block = shared.declare("distribution", _Shared, scores=(_KEPT_BARS,), ranked=(_KEPT_BARS,))
        self._names = [str(level) for level in settings.quantiles]
        tail = 1 - settings.confidence
        self._levels = np.array([tail, *settings.quantiles])
        quantiles = np.log(self._levels / (1 - self._levels))
        tail_mean = math.log(tail) + (1 - tail) / tail * math.log(1 - tail)
        self._prior = _LOGISTIC_SCALE * np.append(quantiles, tail_mean)

    def run(self, realised: float, model_volatility: float) -> dict[str, Any]:
        """Judge the last prediction by the return that followed, or NaN, and make the next.

        Value at risk and expected shortfall are losses, so positive. With nothing held, they are unknown.
        """
        state, shape = self._block.arrays, self._prior.copy()
        judged, breach, volatility = _run(state, realised, model_volatility, self._levels, shape)
        at_risk, *quantiles, tail_mean = shape.tolist()
        return {
            "realised_return": realised if math.isfinite(realised) else None,
            "breach": breach if judged else None,
            "breaches": state.breaches.item(0),
            "bars": state.bars.item(0),
            "volatility": volatility or None,
            "quantiles": dict(zip(self._names, quantiles, strict=True)) if volatility else None,
            "value_at_risk": -at_risk if volatility else None,
            "expected_shortfall": -tail_mean if volatility else None,
        }


@kernel
def _run(
    state: _Shared, realised: float, model_volatility: float, levels: Floats, shape: Floats
) -> tuple[bool, bool, float]:
    judged, breach = not math.isnan(realised) and state.model_volatility[0] > 0, realised < -state.value_at_risk[0]
    if judged:
        scale = _scale(state)
        score = realised / (scale * state.model_volatility[0])
        _keep(state, min(max(score, -_LARGEST_SCORE), _LARGEST_SCORE))
        state.squares[0] = _SCALE_DECAY * state.squares[0] + (scale * min(abs(score), _LARGEST_SCALING_SCORE)) ** 2
        state.mass[0] = _SCALE_DECAY * state.mass[0] + 1
        state.breaches[0] += breach
    volatility = _scale(state) * model_volatility
    _mix_in(state.ranked[0, : state.bars[0]], levels, shape)
    for place in range(len(shape)):
        shape[place] *= volatility
    state.model_volatility[0], state.value_at_risk[0] = model_volatility, -shape[0]
    return judged, breach, volatility


@helper
def _scale(state: _Shared) -> float:
    return math.sqrt((state.squares[0] + _SCALE_PRIOR_BARS) / (state.mass[0] + _SCALE_PRIOR_BARS))


@helper
def _keep(state: _Shared, score: float) -> None:
    """The score takes the oldest one's place, and in the ranking slides from there to its own."""
    bars, ranked = state.bars[0], state.ranked[0, : state.bars[0] + 1]
    place = len(ranked) - 1
    while bars >= _KEPT_BARS and place > 0 and ranked[place] > state.scores[0, bars % _KEPT_BARS]:
        place -= 1
    while place > 0 and ranked[place - 1] > score:
        ranked[place] = ranked[place - 1]
        place -= 1
    while place < len(ranked) - 1 and ranked[place + 1] < score:
        ranked[place] = ranked[place + 1]
        place += 1
    ranked[place] = state.scores[0, bars % _KEPT_BARS] = score
    state.bars[0] += 1


@helper
def _mix_in(scores: Floats, levels: Floats, shape: Floats) -> None:
    """Move `shape` toward the sorted scores'. It has the quantile at each level, then the mean below the first."""
    count = len(scores)
    if not count:
        return
    trust, in_tail, tail_sum = count / (count + _SHAPE_PRIOR_BARS), levels[0] * count, 0.0
    for rank in range(math.ceil(in_tail)):
        tail_sum += scores[rank] * min(in_tail - rank, 1.0)
    for place, level in enumerate(levels):
        position = min(max(level * (count + 1) - 1, 0.0), count - 1.0)
        below = int(position)
        seen = scores[below] + (position - below) * (scores[min(below + 1, count - 1)] - scores[below])
        shape[place] += trust * (seen - shape[place])
        if place == 0:
            shape[-1] += trust * (min(tail_sum / in_tail, seen) - shape[-1])
