"""Portfolio weights, as shares of capital."""

import numpy as np

from learners.risk.portfolio.covariance import FactorCovariance
from state.arrays import Floats, Ints

_ACTIVE_SET_ROUNDS = 40
_PROJECTION_ROUNDS = 30
_NEGLIGIBLE = 1e-12


def minimum_variance(covariance: FactorCovariance, lower: Floats, upper: Floats) -> Floats:
    """The weights within the bounds that sum to 1 with the least variance. What the bounds can't hold stays cash."""
    if upper.sum() <= 1:
        return upper.copy()
    at_upper, at_lower = upper <= lower, np.zeros(len(upper), np.bool_)
    weights = np.zeros(len(upper))
    for _ in range(_ACTIVE_SET_ROUNDS):
        free = ~(at_upper | at_lower)
        if not free.any():
            # Too many were bound at once. Go on from the nearest weights that sum to 1.
            weights = _shifted(weights, np.ones(len(upper)), 1, lower, upper)
            at_upper, at_lower = weights >= upper, weights <= lower
            free = ~(at_upper | at_lower)
            if not free.any():
                break
        weights = np.where(at_upper, upper, np.where(at_lower, lower, 0))
        part = FactorCovariance(covariance.exposures[free], covariance.specific[free])
        pull = covariance.times(weights)[free]
        direction, offset = part.solve(np.column_stack([np.ones(len(pull)), pull])).T
        marginal_risk = (1 - weights.sum() + offset.sum()) / direction.sum()
        weights[free] = marginal_risk * direction - offset
        # Where each weight would go if it alone were free.
        wanted = weights + (marginal_risk - covariance.times(weights)) / covariance.specific
        above, below = (wanted > upper) | (upper <= lower), wanted < lower
        if (above == at_upper).all() and (below == at_lower).all():
            return weights.clip(lower, upper)
        at_upper, at_lower = above, below
    return _shifted(weights, np.ones(len(upper)), 1, lower, upper)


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
