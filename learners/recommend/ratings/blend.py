"""Stacks the parts by ridge regression with forgetting, as a correction to the biases."""

import math

from learners.jit import helper
from learners.recommend.singles import Singles
from state.arrays import Floats, Floats2

INPUTS = ("biases", "factorization", "neighbours", "last_error", "recent_errors", "fame", "activity", "offset")
WIDTH = len(INPUTS)
ERRORS = 2
"""How many numbers the blend keeps for each user."""

_START = (0.0, 0.5, 0.5, 0.0, 0.0, 0.0, 0.0, 0.0)
_RIDGE = 5.0
_SHORTEST_MEMORY, _LONGEST_MEMORY = 100, 50_000
_TURNOVER = 0.8
"""Young parts improve fast. Each rating displaces this much of an old one, so about the latest fifth count."""
_RECENT_SHARE = 0.25
_TYPICAL_ACTIVITY = 2.0


@helper
def fill_inputs(
    inputs: Floats, biases: float, factorization: float, neighbours: float, errors: Singles, fame: float, rated: int
) -> None:
    inputs[0], inputs[1], inputs[2] = biases, factorization - biases, neighbours - biases
    inputs[3], inputs[4], inputs[5] = errors[0], errors[1], fame
    inputs[6], inputs[7] = math.log(1 + rated) - _TYPICAL_ACTIVITY, 1.0


@helper
def predict_blend(shift: Floats, inputs: Floats) -> float:
    """`shift` is how far each weight has moved from its start."""
    total: float = inputs[0]
    for row in range(WIDTH):
        total += (_START[row] + shift[row]) * inputs[row]
    return total


@helper
def learn_blend(shift: Floats, gram: Floats2, moment: Floats, inputs: Floats, errors: Singles, score: float) -> None:
    """One Gauss-Seidel sweep an event keeps up with the normal equations, and can't diverge."""
    remembered = gram[WIDTH - 1, WIDTH - 1]  # The last input is always 1.
    kept = 1 - max(_TURNOVER / (remembered + _SHORTEST_MEMORY), 1 / _LONGEST_MEMORY)
    target = score - inputs[0]
    for row in range(WIDTH):
        target -= _START[row] * inputs[row]
    for row in range(WIDTH):
        moment[row] = kept * moment[row] + inputs[row] * target
        unexplained = moment[row] - _RIDGE * shift[row]
        for column in range(WIDTH):
            gram[row, column] = kept * gram[row, column] + inputs[row] * inputs[column]
            unexplained -= gram[row, column] * shift[column]
        shift[row] += unexplained / (gram[row, row] + _RIDGE)
    errors[0] = target
    errors[1] += _RECENT_SHARE * (target - errors[1])


def named_weights(shift: Floats) -> dict[str, float]:
    """The weight of each part's own prediction, and of the other inputs."""
    weights = {name: start + moved for name, start, moved in zip(INPUTS, _START, shift.tolist(), strict=True)}
    weights["biases"] += 1 - weights["factorization"] - weights["neighbours"]
    return weights
