"""Portfolio weights, as shares of capital."""

import numpy as np

from learners.risk.portfolio.covariance import FactorCovariance
from state.arrays import Bools, Floats, Ints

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
        solved, wanted = _best_with(covariance, weights, free)
        weights = wanted.clip(lower, upper)
        if np.abs(weights - solved).max() < _TOLERANCE:
            return solved.clip(lower, upper)
        free = (lower < wanted) & (wanted < upper)
        if not free.any():
            break
    return _descended(covariance, _shifted(weights, np.ones(len(upper)), 1, lower, upper), lower, upper)


def _best_with(covariance: FactorCovariance, weights: Floats, free: Bools) -> tuple[Floats, Floats]:
    """The best weights when only the free ones move, and where each would go from there if it were released."""
    solved = np.where(free, 0, weights)
    part = covariance if free.all() else FactorCovariance(covariance.exposures[free], covariance.specific[free])
    pull = covariance.times(solved)[free]
    direction, offset = part.solve(np.column_stack([np.ones(len(pull)), pull])).T
    marginal_risk = (1 - solved.sum() + offset.sum()) / direction.sum()
    solved[free] = marginal_risk * direction - offset
    return solved, np.where(free, solved, solved + (marginal_risk - covariance.times(solved)) / covariance.specific)


def _descended(covariance: FactorCovariance, weights: Floats, lower: Floats, upper: Floats) -> Floats:
    """Bind or release one weight at a time. Each round stays within the bounds and none raises the variance."""
    free = (lower < weights) & (weights < upper)
    free[(upper - lower).argmax()] = True
    for _ in range(_SINGLE_ROUNDS):
        solved, wanted = _best_with(covariance, weights, free)
        step = solved - weights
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
