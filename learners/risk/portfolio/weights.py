"""Portfolio weights, as shares of capital."""

import math

import numpy as np

from learners.jit import helper, kernel
from learners.models.head import dot
from learners.risk.portfolio.covariance import FactorCovariance, add_scaled
from state.arrays import Bools, Floats, Floats2, Ints

_BULK_ROUNDS = 20
_SINGLE_ROUNDS = 200
_TOLERANCE = 1e-11
_PROJECTION_ROUNDS = 30
_NEGLIGIBLE = 1e-12


def minimum_variance(covariance: FactorCovariance, lower: Floats, upper: Floats) -> Floats:
    """The weights within the bounds that sum to 1 with the least variance. What the bounds can't hold stays cash."""
    if upper.sum() <= 1:
        return upper.copy()
    # Bind and release many weights at once. That usually ends in a few rounds, but it can cycle.
    weights, free = np.zeros(len(upper)), upper > lower
    for _ in range(_BULK_ROUNDS):
        if _bind(_wanted(covariance, weights, free), lower, upper, weights, free) < _TOLERANCE:
            return weights
        if not free.any():
            break
    return _descended(covariance, _shifted(weights, np.ones(len(upper)), 1, lower, upper), lower, upper)


@kernel
def _bind(wanted: Floats, lower: Floats, upper: Floats, weights: Floats, free: Bools) -> float:
    """Move each weight as near to `wanted` as it may go. Returns the furthest that any is from the last solution."""
    furthest = 0.0
    for place in range(len(weights)):
        solved = wanted[place] if free[place] else weights[place]
        weights[place] = min(max(wanted[place], lower[place]), upper[place])
        free[place] = lower[place] < wanted[place] < upper[place]
        furthest = max(furthest, abs(weights[place] - solved))
    return furthest


def _wanted(covariance: FactorCovariance, weights: Floats, free: Bools) -> Floats:
    """The best weights when only the free ones move. For each of the others, where it would go if it were released."""
    factors, wanted = covariance.exposures.shape[1], np.empty(len(weights))
    _solve(*covariance, weights, free, np.zeros((factors + 2, factors)), wanted)
    return wanted


@kernel
def _solve(exposures: Floats2, specific: Floats, weights: Floats, free: Bools, work: Floats2, wanted: Floats) -> None:
    """All free weights bear the same marginal risk. By the Woodbury identity, only the factors need solving for."""
    factors = exposures.shape[1]
    core, of_free, of_bound = work[:factors], work[factors], work[factors + 1]
    budget, precision = 1.0, 0.0
    for place in range(len(weights)):
        exposure, inverse = exposures[place], 1 / specific[place]
        if free[place]:
            precision += inverse
            add_scaled(of_free, exposure, inverse)
            for factor in range(factors):
                add_scaled(core[factor], exposure, exposure[factor] * inverse)
        else:
            budget -= weights[place]
            add_scaled(of_bound, exposure, weights[place])
    _factorise(work)
    marginal_risk = (budget + dot(of_free, of_bound)) / (precision - dot(of_free, of_free))
    total = of_bound  # Becomes the whole portfolio's exposure to each factor.
    add_scaled(total, of_free, marginal_risk)
    for factor in range(factors - 1, -1, -1):
        total[factor] /= core[factor, factor]
        add_scaled(total[:factor], core[factor], -total[factor])
    for place in range(len(weights)):
        wanted[place] = (marginal_risk - dot(exposures[place], total)) / specific[place]


@helper
def _factorise(work: Floats2) -> None:
    """The square on top, plus the identity, becomes its lower Cholesky factor. Each line below is divided by that."""
    for column in range(work.shape[1]):
        done = work[column, :column]
        pivot = work[column, column] = math.sqrt(1 + work[column, column] - dot(done, done))
        for line in range(column + 1, len(work)):
            work[line, column] = (work[line, column] - dot(done, work[line])) / pivot


def _descended(covariance: FactorCovariance, weights: Floats, lower: Floats, upper: Floats) -> Floats:
    """Bind or release one weight at a time. Each round stays within the bounds and none raises the variance."""
    free = (lower < weights) & (weights < upper)
    free[(upper - lower).argmax()] = True
    for _ in range(_SINGLE_ROUNDS):
        wanted = _wanted(covariance, weights, free)
        step = np.where(free, wanted - weights, 0)
        room = np.where(step > 0, upper, lower) - weights
        reach = np.divide(room, step, out=np.ones(len(step)), where=np.abs(step) > _TOLERANCE)
        weights = (weights + min(reach.min(), 1) * step).clip(lower, upper)
        if reach.min() < 1:
            free[reach.argmin()] = False
            continue
        strain = np.abs(wanted.clip(lower, upper) - weights)
        if strain.max() <= _TOLERANCE:
            break
        free[strain.argmax()] = True
    return weights


def from_signals(sized: Floats, beta: Floats, sector: Ints, cap: Floats, sector_limit: float) -> Floats:
    """Weights near `sized` at a gross exposure of at most 1, with zero beta, and within the limits.

    The multipliers of the constraints are improved in turn. Scaling down at the end keeps the beta and the caps, so
    every limit holds wherever that search stops.
    """
    if not sized.any():
        return np.zeros(len(sized))
    target = sized / np.abs(sized).sum()
    group = np.unique(sector, return_inverse=True)[1]
    sizes = np.bincount(group)
    shift = np.zeros(len(sizes))
    for _ in range(_PROJECTION_ROUNDS):
        weights = _shifted(target - shift[group], beta, 0, -cap, cap)
        net = np.bincount(group, weights)
        unshifted = net + shift * sizes
        renewed = (unshifted - unshifted.clip(-sector_limit, sector_limit)) / sizes
        if np.abs((renewed - shift) * sizes).max() < 1e-3 * sector_limit:
            break
        shift = renewed
    return weights / max(1.0, float(np.abs(weights).sum()), float(np.abs(net).max()) / sector_limit)


def _shifted(weights: Floats, along: Floats, total: float, lower: Floats, upper: Floats) -> Floats:
    """The nearest weights within the bounds whose product with `along` is `total`."""
    from scipy.optimize import brentq

    def moved(step: float) -> Floats:
        return (weights - step * along).clip(lower, upper)

    moving = np.abs(along) > _NEGLIGIBLE
    if not moving.any() or abs(moved(0) @ along - total) < _NEGLIGIBLE:
        return moved(0)
    reach = 2 * ((np.abs(weights) + upper - lower)[moving] / np.abs(along[moving])).max()
    return moved(brentq(lambda step: moved(step) @ along - total, -reach, reach, xtol=1e-16, maxiter=500))
