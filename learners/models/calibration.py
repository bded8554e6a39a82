"""Turns scores into what is served. It learns from scores made before their labels, so it doesn't flatter them."""

import math

from learners.jit import helper
from learners.models.losses import softmax
from state.arrays import Floats

CALIBRATION = 4
_LOG_SHARPNESS, _INFORMATION = range(2)  # A classifier's places in the line.
_MEAN, _POWER, _PRODUCT, _MASS = range(CALIBRATION)  # A regression's.
_KEPT = 0.999


@helper
def sharpness(line: Floats) -> float:
    """What margins are multiplied by to become logits."""
    return math.exp(line[_LOG_SHARPNESS])


@helper
def fit_sharpness(line: Floats, scores: Floats, count: int, label: int, weight: float, spare: Floats) -> None:
    """Platt scaling without an offset, so the class with the top score stays the likeliest."""
    factor = sharpness(line)
    softmax(scores, count, factor, spare)
    mean, variance = 0.0, 0.0
    for k in range(count):
        mean += spare[k] * scores[k]
    for k in range(count):
        variance += spare[k] * (scores[k] - mean) ** 2
    line[_INFORMATION] = _KEPT * line[_INFORMATION] + weight * factor * factor * variance
    change = weight * factor * (scores[label] - mean) / (2 + line[_INFORMATION])
    line[_LOG_SHARPNESS] = min(max(line[_LOG_SHARPNESS] + min(max(change, -0.5), 0.5), -4.0), 3.0)


@helper
def expected_label(line: Floats, logit: float) -> float:
    """From the log odds of a positive sign. For bell-shaped noise the two are close to proportional."""
    return float((logit - line[_MEAN]) * max(line[_PRODUCT], 0.0) / (line[_POWER] + 1))


@helper
def fit_expected_label(line: Floats, logit: float, label: float, weight: float, intercept: bool) -> None:
    gap = logit - line[_MEAN]
    line[_MASS] = _KEPT * line[_MASS] + weight
    line[_POWER] = _KEPT * line[_POWER] + weight * gap * gap
    line[_PRODUCT] = _KEPT * line[_PRODUCT] + weight * gap * label
    if intercept:
        line[_MEAN] += weight * gap / (1 + line[_MASS])
