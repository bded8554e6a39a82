"""Causal, robust standardisation, for kernels.

Declare a `Floats3` with row shape `(width, SCALE)`, or a `Floats2` with `(SCALE,)` for one series such as the label.
Each helper takes one series' line of it, or a row's lines. Zeros mean that nothing has been seen.
"""

import math

from learners.jit import helper
from learners.limits import LARGEST
from state.arrays import Floats, Floats2

SCALE = 3
COUNT, MEAN, VARIANCE = range(SCALE)
MOST_DEVIATIONS = 6.0
_MEMORY = 20_000.0
_TRUSTED_AFTER = 10
_MOST_SURPRISE = 10.0


@helper
def observe(scale: Floats, value: float) -> None:
    """A missing value is skipped, and a wild one counts as a large one."""
    if not abs(value) < LARGEST:
        return
    deviation = value - scale[MEAN]
    if scale[COUNT] >= _TRUSTED_AFTER and deviation * deviation > _MOST_SURPRISE**2 * scale[VARIANCE] > 0:
        deviation = math.copysign(_MOST_SURPRISE * math.sqrt(scale[VARIANCE]), deviation)
    scale[COUNT] = min(scale[COUNT] + 1, _MEMORY)
    share = 1 / scale[COUNT]
    scale[MEAN] += share * deviation
    scale[VARIANCE] = (1 - share) * (scale[VARIANCE] + share * deviation * deviation)


@helper
def deviation_of(scale: Floats) -> float:
    """The standard deviation; 0 for a series that has been constant."""
    return math.sqrt(scale[VARIANCE]) if scale[VARIANCE] > 1e-24 * scale[MEAN] ** 2 + 1e-200 else 0.0


@helper
def standardised(scale: Floats, value: float) -> float:
    """Within MOST_DEVIATIONS of zero. A missing value, or any value of a constant series, is 0."""
    deviation = deviation_of(scale)
    if deviation == 0 or not abs(value) < LARGEST:
        return 0.0
    return float(min(max((value - scale[MEAN]) / deviation, -MOST_DEVIATIONS), MOST_DEVIATIONS))


@helper
def observe_all(scales: Floats2, x: Floats) -> None:
    for feature in range(len(x)):
        observe(scales[feature], x[feature])


@helper
def standardise_all(scales: Floats2, x: Floats, out: Floats) -> None:
    for feature in range(len(x)):
        out[feature] = standardised(scales[feature], x[feature])
