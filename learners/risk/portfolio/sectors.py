"""Groups of symbols that move together once the market is taken out, under ids that last.

The standing groups are refined by k-means with a bias toward staying. Ward's clustering proposes new ones each
time, and they take over only when clearly better, or when the number of groups has to change.
"""

import numpy as np

from learners.risk.portfolio.covariance import Panel
from state.arrays import AnyArray, Floats, Ints

UNKNOWN = -1

_LOYALTY = 0.03  # How much more a symbol must correlate with another group before it moves.
_CLEARLY_BETTER = 1.03
_FACTOR_STRENGTHS = (1.4, 1.25, 1.1)
_ROUNDS = 5


def group_count(strengths: Floats, standing: Ints) -> int:
    """The number of factors clear of noise. The standing number is kept while only borderline ones dispute it."""
    current = len(np.unique(standing[standing != UNKNOWN]))
    certain, likely, possible = (int((strengths > level).sum()) for level in _FACTOR_STRENGTHS)
    return max(1, current if certain <= current <= possible else likely)


def regroup(panel: Panel, standing: Ints, count: int, next_id: int) -> Ints:
    """Each symbol's sector id. A group that continues no standing one takes an id from `next_id` on."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    count = min(count, len(standing))
    if count == 1:
        return _named(np.zeros(len(standing), np.int64), standing, next_id)
    points = _residuals(panel)
    distances = np.sqrt(np.maximum(2 - 2 * squareform(points @ points.T, checks=False), 0))
    proposed = _refined(points, fcluster(linkage(distances, "ward"), count, "maxclust").astype(np.int64))
    if (standing != UNKNOWN).any():
        kept = _refined(points, standing)
        same_count = len(np.unique(kept)) == len(np.unique(proposed))
        if same_count and _cohesion(points, proposed) <= _CLEARLY_BETTER * _cohesion(points, kept):
            return kept
    return _named(proposed, standing, next_id)


def place_newcomers(panel: Panel, standing: Ints) -> Ints:
    """Put each symbol without a sector in the nearest, and move no other."""
    return np.where(standing == UNKNOWN, _refined(_residuals(panel), standing, rounds=1), standing)


def _residuals(panel: Panel) -> AnyArray:
    points: AnyArray = panel.scores - np.outer(panel.scores @ panel.market, panel.market)
    points /= np.sqrt(np.maximum(np.einsum("ij,ij->i", points, points), 1e-12))[:, None]
    return points


def _membership(labels: Ints) -> tuple[Ints, AnyArray]:
    ids = np.unique(labels[labels != UNKNOWN])
    return ids, (labels[:, None] == ids).astype(np.float32)


def _refined(points: AnyArray, labels: Ints, rounds: int = _ROUNDS) -> Ints:
    for _ in range(rounds):
        ids, member = _membership(labels)
        sums = member.T @ points
        products, power = points @ sums.T, np.einsum("ij,ij->i", sums, sums)
        # Correlation with each group's other members: counting itself, a symbol would never leave a small group.
        closeness = (products - member) / np.sqrt(np.maximum(power - member * (2 * products - 1), 1e-3))
        moved = ids[(closeness + _LOYALTY * member).argmax(axis=1)]
        emptied = np.isin(labels, np.setdiff1d(ids, moved))
        while emptied.any():
            moved[emptied] = labels[emptied]
            emptied = np.isin(labels, np.setdiff1d(ids, moved))
        if (moved == labels).all():
            break
        labels = moved
    return labels


def _cohesion(points: AnyArray, labels: Ints) -> float:
    """The variance that the groups' means explain, which is what Ward's method tries to raise."""
    member = _membership(labels)[1]
    return float((((member.T @ points) ** 2).sum(axis=1) / member.sum(axis=0)).sum())


def _named(labels: Ints, standing: Ints, next_id: int) -> Ints:
    """Hand the standing ids to the new groups so that as many symbols as possible keep theirs."""
    from scipy.optimize import linear_sum_assignment

    groups, member = _membership(labels)
    old_ids, old_member = _membership(standing)
    overlap = member.T @ old_member
    ids = np.full(len(groups), UNKNOWN)
    for new, old in zip(*linear_sum_assignment(overlap, maximize=True), strict=True):
        if overlap[new, old]:
            ids[new] = old_ids[old]
    fresh = ids == UNKNOWN
    ids[fresh] = next_id + np.arange(fresh.sum())
    return ids[np.searchsorted(groups, labels)]
