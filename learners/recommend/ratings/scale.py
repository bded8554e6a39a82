"""A scope's rating scale, learned from its ratings. The models work in standard deviations from its mean."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper
from learners.limits import LARGEST
from state.arrays import ArrayType

_MOMENTS = np.dtype([(name, np.float64) for name in ("count", "mean", "variance", "lowest", "highest")])
SCALE = np.dtype(
    [("overall", _MOMENTS), ("lately", _MOMENTS), ("spread", np.float64), ("fame", np.float64), ("serial", np.int64)]
)
"""`fame` is that of a typical rated item. `serial` numbers the scope's items from 1, as they are first rated."""
Scales = Annotated[NDArray[np.void], ArrayType(SCALE, 1)]

_MEMORY = 100_000
_TRUSTED_AFTER = 16
_FARTHEST = 8.0
_LATELY = 64
_FAR_TIGHTER = 1e-3


@helper
def _include(moments: Any, rating: float) -> None:
    first = moments.count == 0
    moments.lowest = rating if first else min(moments.lowest, rating)
    moments.highest = rating if first else max(moments.highest, rating)
    moments.count = min(moments.count + 1, _MEMORY)
    share, gap = 1 / moments.count, rating - moments.mean
    moments.mean += share * gap
    moments.variance = (1 - share) * (moments.variance + share * gap * gap)


@helper
def learn_scale(scale: Any, rating: float) -> float:
    """Take in a rating, and return it as a standard score. A wild one counts as merely extreme."""
    overall, lately = scale.overall, scale.lately
    rating = min(max(rating, -LARGEST), LARGEST)
    if overall.count >= _TRUSTED_AFTER and scale.spread > 0:
        reach = _FARTHEST * scale.spread
        rating = min(max(rating, min(overall.lowest, overall.mean - reach)), max(overall.highest, overall.mean + reach))
    _include(overall, rating)
    _include(lately, rating)
    if lately.count == _LATELY:
        # A wild rating among the very first can't be told from the scale until later.
        if 0 < lately.variance < _FAR_TIGHTER * overall.variance:
            overall.count, overall.mean, overall.variance = lately.count, lately.mean, lately.variance
            overall.lowest, overall.highest = lately.lowest, lately.highest
        lately.count = lately.mean = lately.variance = 0.0
    scale.spread = math.sqrt(overall.variance)
    score: float = (rating - overall.mean) / scale.spread if scale.spread > 0 else 0.0
    return min(max(score, -_FARTHEST), _FARTHEST)


@helper
def as_rating(scale: Any, score: float) -> float:
    """NaN until the scope has had a rating, and never outside the range of those that it has had."""
    overall = scale.overall
    if overall.count == 0:
        return math.nan
    rating: float = min(max(overall.mean + scale.spread * score, overall.lowest), overall.highest)
    return rating
