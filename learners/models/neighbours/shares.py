"""Each neighbour's share in a prediction. Every model here is linear in the labels, so only the shares differ."""

from typing import NamedTuple

from learners.jit import helper
from learners.models.cholesky import solve_in_place
from learners.models.neighbours.window import Search
from state.arrays import Floats, Floats2, Ints

MOST_SLOPES = 12
_FAINT = 0.02  # A feature with less than this part of the widest spread among the neighbours gets no slope.
_BEYOND_THE_EDGE = 1.001  # So that neighbours which are all equally far still count.
_LEAST_SPREAD = 1e-12


class Plane(NamedTuple):
    """Scratch space for a local linear fit."""

    gaps: Floats2
    """By feature and neighbour."""
    centre: Floats
    spread: Floats
    chosen: Ints
    weighted: Floats
    system: Floats2
    solution: Floats


@helper
def closeness(distance: float, edge: float) -> float:
    """1 at the query, and next to 0 at the edge."""
    return 1 - distance / (_BEYOND_THE_EDGE * edge) if edge > 0 else 1.0


@helper
def share_out(search: Search, weights: Floats, found: int, tapered: bool, shares: Floats) -> None:
    """In proportion to the events' weights; if `tapered`, also to a kernel that ends at the next event out."""
    edge, total = search.distance[min(len(shares), found - 1)], 0.0
    for rank in range(len(shares)):
        shares[rank] = weights[search.nearest[rank]] * (closeness(search.distance[rank], edge) ** 2 if tapered else 1.0)
        total += shares[rank]
    for rank in range(len(shares)):
        shares[rank] /= total


@helper
def tilt(points: Floats2, search: Search, features: int, shrinkage: float, plane: Plane, shares: Floats) -> None:
    """Turn the shares of a weighted mean into those of a ridge regression's value at the query."""
    count, slopes, widest = len(shares), 0, 0.0
    for feature in range(features):
        gaps, values = plane.gaps[feature], points[search.active[feature]]
        at, stretch, centre, square = search.query[feature], search.stretch[feature], 0.0, 0.0
        for rank in range(count):
            gap = stretch * (values[search.nearest[rank]] - at)
            gaps[rank] = gap
            centre += shares[rank] * gap
            square += shares[rank] * gap * gap
        for rank in range(count):
            gaps[rank] -= centre
        spread = square - centre * centre
        plane.centre[feature], plane.spread[feature] = centre, spread if spread > _LEAST_SPREAD * square else 0.0
    while slopes < min(features, MOST_SLOPES):
        best = 0
        for feature in range(features):
            best = feature if plane.spread[feature] > plane.spread[best] else best
        widest = max(widest, plane.spread[best])
        if not plane.spread[best] > _FAINT * widest + _LEAST_SPREAD:
            break
        plane.chosen[slopes], plane.spread[best] = best, 0.0
        slopes += 1

    penalty = (shrinkage * _dot(shares, shares) + 1e-9) * widest
    weighted = plane.weighted[:count]
    for i in range(slopes):
        gaps = plane.gaps[plane.chosen[i]]
        for rank in range(count):
            weighted[rank] = shares[rank] * gaps[rank]
        for j in range(i + 1):
            plane.system[i, j] = _dot(weighted, plane.gaps[plane.chosen[j]])
        plane.system[i, i] += penalty
        plane.solution[i] = plane.centre[plane.chosen[i]]
    solve_in_place(plane.system, plane.solution[:slopes])
    for rank in range(count):
        weighted[rank] = shares[rank]
    for i in range(slopes):
        gaps, pull = plane.gaps[plane.chosen[i]], plane.solution[i]
        for rank in range(count):
            shares[rank] -= weighted[rank] * pull * gaps[rank]


@helper
def _dot(left: Floats, right: Floats) -> float:
    """Four running sums, which don't wait for each other."""
    a, b, c, d = 0.0, 0.0, 0.0, 0.0
    fours = len(left) // 4
    for four in range(fours):
        a += left[4 * four] * right[4 * four]
        b += left[4 * four + 1] * right[4 * four + 1]
        c += left[4 * four + 2] * right[4 * four + 2]
        d += left[4 * four + 3] * right[4 * four + 3]
    for place in range(4 * fours, len(left)):
        a += left[place] * right[place]
    return (a + b) + (c + d)
