"""A linear head that learns by second-order steps: an extended Kalman filter whose weights follow a random walk.

The scores share one covariance, so a further class costs only a line of weights. The walk's variance tunes itself: it
rises while new errors ask for more of the recent steps, and falls while they ask to undo them.
"""

import math
from typing import NamedTuple

from learners.jit import helper
from state.arrays import Floats, Floats2

PACE = 2
_LOG_DRIFT, _AGREEMENT_SIZE = range(PACE)
_LEAST_DRIFT = 1e-8
_MOST_LOG_DRIFT = math.log(0.1 / _LEAST_DRIFT)
_TRACE_KEPT = 0.95
_ADAPTATION = 0.1
_SCEPTICISM = 0.03  # Without this steady fall, chance agreement would let the variance wander upward.
_MOST_VARIANCE = 10.0
_LEAST_LEFT = 1e-4  # The share of a variance that outlasts any one event, so that rounding can't make it negative.


class Head(NamedTuple):
    """One row's arrays. An input with no variance yet is asleep, and its weights stay zero."""

    weights: Floats2
    covariance: Floats2
    trace: Floats2
    """Fading sums of the recent steps."""
    pace: Floats


@helper
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@helper
def adapt_drift(head: Head, inputs: Floats, pull: Floats, count: int, weight: float) -> None:
    agreement = 0.0
    for k in range(count):
        agreement += weight * pull[k] * dot(head.trace[k], inputs)
    pace = head.pace
    pace[_AGREEMENT_SIZE] += 0.02 * (abs(agreement) - pace[_AGREEMENT_SIZE])
    vote = min(max(agreement / (pace[_AGREEMENT_SIZE] + 1e-100), -3.0), 3.0)
    pace[_LOG_DRIFT] = min(max(pace[_LOG_DRIFT] + _ADAPTATION * (vote - _SCEPTICISM), 0.0), _MOST_LOG_DRIFT)


@helper
def drift(head: Head, unit: float) -> None:
    """One step of the random walk, with a variance in multiples of `unit`."""
    variance = unit * _LEAST_DRIFT * math.exp(head.pace[_LOG_DRIFT])
    for i in range(len(head.covariance)):
        if 0 < head.covariance[i, i] < _MOST_VARIANCE:
            head.covariance[i, i] += variance


@helper
def step(
    head: Head, inputs: Floats, pull: Floats, count: int, weight: float, curvatures: tuple[float, float], gain: Floats
) -> None:
    evidence, damping = curvatures
    covariance, size = head.covariance, len(inputs)
    for j in range(size):
        gain[j] = 0.0
    for i in range(size):
        value = inputs[i]
        for j in range(size):
            gain[j] += value * covariance[i, j]
    variance = dot(gain, inputs)
    if not variance > 0:
        return
    for k in range(count):
        length = weight * pull[k] / (1 + weight * damping * variance)
        for j in range(size):
            head.weights[k, j] += length * gain[j]
            head.trace[k, j] = _TRACE_KEPT * head.trace[k, j] + length * gain[j]
    root = math.sqrt(min(weight * evidence / (1 + weight * evidence * variance), (1 - _LEAST_LEFT) / variance))
    for j in range(size):
        gain[j] *= root
    for i in range(size):
        value = gain[i]
        for j in range(size):
            covariance[i, j] -= value * gain[j]
