"""Stacks the parts by ridge regression with forgetting, as a correction to the biases."""

from learners.jit import helper
from learners.recommend.ratings.factors import Singles
from state.arrays import Floats, Floats2

INPUTS = ("biases", "factorization", "neighbours", "last_error", "recent_errors", "fame", "offset")
WIDTH = len(INPUTS)
ERRORS = 2
"""How many numbers the blend keeps for each user."""

_START = (0.0, 0.5, 0.5, 0.0, 0.0, 0.0, 0.0)
_RIDGE = 5.0
_KEPT = 1 - 1 / 50_000
_RECENT_SHARE = 0.25


@helper
def fill_inputs(
    inputs: Floats, biases: float, factorization: float, neighbours: float, errors: Singles, fame: float
) -> None:
    inputs[0], inputs[1], inputs[2] = biases, factorization - biases, neighbours - biases
    inputs[3], inputs[4], inputs[5], inputs[6] = errors[0], errors[1], fame, 1.0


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
    target = score - inputs[0]
    for row in range(WIDTH):
        target -= _START[row] * inputs[row]
    for row in range(WIDTH):
        moment[row] = _KEPT * moment[row] + inputs[row] * target
        unexplained = moment[row] - _RIDGE * shift[row]
        for column in range(WIDTH):
            gram[row, column] = _KEPT * gram[row, column] + inputs[row] * inputs[column]
            unexplained -= gram[row, column] * shift[column]
        shift[row] += unexplained / (gram[row, row] + _RIDGE)
    errors[0] = target
    errors[1] += _RECENT_SHARE * (target - errors[1])


def named_weights(shift: Floats) -> dict[str, float]:
    """The weight of each part's own prediction, and of the other inputs."""
    weights = {name: start + moved for name, start, moved in zip(INPUTS, _START, shift.tolist(), strict=True)}
    weights["biases"] += 1 - weights["factorization"] - weights["neighbours"]
    return weights
