"""The distribution of the portfolio's next return, by filtered historical simulation.

Optimised weights always look safer to their own covariance than they are. So the model's volatility is scaled by
how large the portfolio's returns have really been, and the shape comes from those returns too.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from learners.jit import kernel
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
    squares: Floats
    mass: Floats
    model_volatility: Floats
    value_at_risk: Floats
    bars: Ints
    breaches: Ints


class ReturnDistribution:
    def __init__(self, shared: Table, settings: PortfolioSettings) -> None:
        self._block = shared.declare("distribution", _Shared, scores=(_KEPT_BARS,))
        self._names = [str(level) for level in settings.quantiles]
        tail = 1 - settings.confidence
        self._levels = np.array([tail, *settings.quantiles])
        quantiles = np.log(self._levels / (1 - self._levels))
        tail_mean = math.log(tail) + (1 - tail) / tail * math.log(1 - tail)
        self._prior = _LOGISTIC_SCALE * np.append(quantiles, tail_mean)

    def score(self, realised: float | None) -> dict[str, Any]:
        """Judge the last prediction by the return that followed, if there was both."""
        state = self._block.arrays
        breach = None
        if realised is not None and state.model_volatility[0] > 0:
            scale = self._scale()
            score = realised / (scale * state.model_volatility[0])
            breach = bool(realised < -state.value_at_risk[0])
            state.scores[0, state.bars[0] % _KEPT_BARS] = min(max(score, -_LARGEST_SCORE), _LARGEST_SCORE)
            state.squares[0] = _SCALE_DECAY * state.squares[0] + (scale * min(abs(score), _LARGEST_SCALING_SCORE)) ** 2
            state.mass[0] = _SCALE_DECAY * state.mass[0] + 1
            state.bars[0] += 1
            state.breaches[0] += breach
        counts = {"breaches": int(state.breaches[0]), "bars": int(state.bars[0])}
        return {"realised_return": realised, "breach": breach, **counts}

    def predict(self, model_volatility: float) -> dict[str, Any]:
        """Value at risk and expected shortfall are losses, so positive. With nothing held, all is unknown."""
        state = self._block.arrays
        state.model_volatility[0] = model_volatility
        if model_volatility == 0:
            return dict.fromkeys(("volatility", "quantiles", "value_at_risk", "expected_shortfall"))
        scores, volatility = state.scores[0, : state.bars[0]].copy(), self._scale() * model_volatility
        scores.sort()
        shape = self._prior.copy()
        _mix_in(scores, self._levels, shape)
        at_risk, *quantiles, tail_mean = (volatility * shape).tolist()
        state.value_at_risk[0] = -at_risk
        return {
            "volatility": volatility,
            "quantiles": dict(zip(self._names, quantiles, strict=True)),
            "value_at_risk": -at_risk,
            "expected_shortfall": -tail_mean,
        }

    def _scale(self) -> float:
        state = self._block.arrays
        return math.sqrt((state.squares[0] + _SCALE_PRIOR_BARS) / (state.mass[0] + _SCALE_PRIOR_BARS))


@kernel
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
