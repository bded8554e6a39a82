"""Losses on a linear head's scores.

Each fills `pull`, the negative gradient for each score, and returns two curvatures: the evidence that the event adds,
and one at least as large, which keeps the step from overshooting.
"""

import math

from learners.jit import helper
from state.arrays import Floats

SQUARED, LOG, HINGE = range(3)
_LONGEST_LOGIT_STEP = 4.0
_CORNER = 0.5  # The hinge's corner is rounded over this much of the margin, which gives it a curvature.


@helper
def softmax(scores: Floats, count: int, sharpness: float, out: Floats) -> None:
    top, total = scores[0], 0.0
    for k in range(1, count):
        top = max(top, scores[k])
    for k in range(count):
        out[k] = math.exp(sharpness * (scores[k] - top))
        total += out[k]
    for k in range(count):
        out[k] /= total


@helper
def log_loss(scores: Floats, count: int, label: int, pull: Floats) -> tuple[float, float]:
    softmax(scores, count, 1.0, pull)
    impurity = 0.0
    for k in range(count):
        impurity += pull[k] * (1 - pull[k])
        pull[k] = (k == label) - pull[k]
    return impurity / (count - 1), max(impurity, 2 * pull[label] / _LONGEST_LOGIT_STEP)


@helper
def sign_loss(logit: float, label: float, pull: Floats) -> tuple[float, float]:
    """Log loss on whether the label is above zero. A label of zero is half of each."""
    up = 0.5 + 0.5 * math.tanh(0.5 * logit)
    pull[0] = (1.0 if label > 0 else 0.0 if label < 0 else 0.5) - up
    return up * (1 - up), max(up * (1 - up), abs(pull[0]) / _LONGEST_LOGIT_STEP)


@helper
def hinge_loss(scores: Floats, count: int, label: int, pull: Floats) -> tuple[float, float]:
    """Crammer and Singer's: the label's score should lead its nearest rival's by 1."""
    rival = 1 if label == 0 else 0
    for k in range(count):
        pull[k] = 0.0
        if k != label and scores[k] > scores[rival]:
            rival = k
    shortfall = 1 - scores[label] + scores[rival]
    if shortfall <= 0:
        return 0.0, 0.0
    curvature = 1 / max(shortfall, _CORNER)
    pull[label], pull[rival] = shortfall * curvature, -shortfall * curvature
    return curvature / (count - 1), 2 * curvature


@helper
def squared_loss(error: float, noise: float, pull: Floats) -> tuple[float, float]:
    """`noise` is the variance of recent errors."""
    pull[0] = error / noise
    return 1 / noise, 1 / noise


@helper
def insensitive_loss(error: float, noise: float, epsilon: float, pull: Floats) -> tuple[float, float]:
    """An error within `epsilon` standard deviations is free, and beyond that it costs in proportion."""
    deviation = math.sqrt(noise)
    excess = max(abs(error) / deviation - epsilon, 0.0)
    pull[0] = math.copysign(min(excess / _CORNER, 1.0), error) / deviation
    curvature = 1 / (noise * max(excess, _CORNER)) if excess > 0 else 0.0
    return 0.5 * curvature, curvature
