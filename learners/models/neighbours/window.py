"""The latest labelled events, in a ring, and the exact search for the nearest of them."""

import math
from typing import NamedTuple

from learners.jit import helper
from learners.limits import LARGEST
from learners.models.scaling import COUNT, MEAN, deviation_of, observe
from state.arrays import Floats, Floats2, Floats3, Ints

_LANES_PER_NEIGHBOUR = 4
_BISECTIONS = 12


class State(NamedTuple):
    """Where an axis has one more place than there are features, age comes first."""

    learned: Ints
    points: Floats3
    """By feature and then by place in the ring, so that a search is vectorised across the window."""
    labels: Floats2
    weights: Floats2
    scales: Floats3
    label_scale: Floats2
    log_relevance: Floats2
    relevance: Floats2
    """The learned weights in the distance. All zeros stands for equal features and no regard for age."""
    gradient_power: Floats2


class Metric(NamedTuple):
    manhattan: bool
    standardise: bool
    given: Floats
    staleness: Floats
    """What age adds to a distance at relevance 1, from the oldest event of a full window to the newest."""


class Search(NamedTuple):
    """Scratch space. A search leaves its result in `nearest` and `distance`, nearest first."""

    nearest: Ints
    distance: Floats
    active: Ints
    """The features that count in this search, padded to a multiple of four with ones whose stretch is 0."""
    stretch: Floats
    query: Floats
    distances: Floats
    minima: Floats
    candidates: Ints


@helper
def remember(state: State, row: int, x: Floats, label: float, weight: float) -> None:
    """A missing value is kept as the feature's mean, or failing that as the first value that it comes to have."""
    points = state.points[row]
    place = state.learned[row] % points.shape[1]
    for feature in range(len(x)):
        scale, known = state.scales[row, feature], abs(x[feature]) < LARGEST
        if known and scale[COUNT] == 0:
            for other in range(points.shape[1]):
                if math.isnan(points[feature, other]):
                    points[feature, other] = x[feature]
        observe(scale, x[feature])
        points[feature, place] = x[feature] if known else scale[MEAN] if scale[COUNT] else math.nan
    observe(state.label_scale[row], label)
    state.labels[row, place], state.weights[row, place] = label, weight
    state.learned[row] += 1


@helper
def aim(state: State, metric: Metric, search: Search, row: int, x: Floats) -> int:
    """Choose the features that count and their stretch; return how many there are."""
    count = 0
    for feature in range(len(x)):
        scale, relevance = state.scales[row, feature], state.relevance[row, 1 + feature]
        unit = deviation_of(scale) if metric.standardise else min(scale[COUNT], 1.0)
        if unit > 0 and metric.given[feature] > 0 and abs(x[feature]) < LARGEST:
            search.active[count], search.query[count] = feature, x[feature]
            search.stretch[count] = metric.given[feature] * (relevance if relevance else 1.0) / max(unit, 1 / LARGEST)
            count += 1
    for spare in range(count, count + -count % 4):
        search.active[spare], search.query[spare], search.stretch[spare] = search.active[0], 0.0, 0.0
    return count


@helper
def term(gap: float, manhattan: bool) -> float:
    """One feature's part of a distance. A Euclidean distance stays squared throughout."""
    return abs(gap) if manhattan else gap * gap


@helper
def find(state: State, metric: Metric, search: Search, row: int, features: int, skipped: int) -> int:
    """Find the nearest events, the newer first among equals, leaving out the `skipped` newest; return how many."""
    window = len(search.distances)
    size, newest = min(state.learned[row], window), (state.learned[row] - 1) % window
    distances, ageing = search.distances[:size], state.relevance[row, 0]
    _scale_into(distances[: newest + 1], metric.staleness[window - 1 - newest :], ageing)
    _scale_into(distances[newest + 1 :], metric.staleness, ageing)
    for first in range(0, features, 4):
        _add_four(state.points[row], search, first, metric.manhattan, distances)
    for age in range(min(skipped, size)):
        distances[(newest - age) % window] = math.inf

    bound, count = _bound(distances, search.minima, len(search.nearest)), 0
    for place in range(size):
        search.candidates[count] = place
        count += distances[place] <= bound  # With no branch, which the CPU would miss at each candidate.
    newer = 0
    for candidate in range(count):
        newer += search.candidates[candidate] <= newest
    found = 0
    for step in range(1, count + 1):
        place = search.candidates[newer - step if step <= newer else count + newer - step]
        found = _insert(search, found, place, distances[place])
    return found


@helper
def _scale_into(out: Floats, values: Floats, factor: float) -> None:
    for place in range(len(out)):
        out[place] = factor * values[place]


@helper
def _add_four(points: Floats2, search: Search, first: int, manhattan: bool, distances: Floats) -> None:
    active, query, stretch = search.active[first:], search.query[first:], search.stretch[first:]
    a, b, c, d = points[active[0]], points[active[1]], points[active[2]], points[active[3]]
    at_a, at_b, at_c, at_d = query[0], query[1], query[2], query[3]
    by_a, by_b, by_c, by_d = stretch[0], stretch[1], stretch[2], stretch[3]
    for place in range(len(distances)):
        distances[place] += (term(by_a * (a[place] - at_a), manhattan) + term(by_b * (b[place] - at_b), manhattan)) + (
            term(by_c * (c[place] - at_c), manhattan) + term(by_d * (d[place] - at_d), manhattan)
        )


@helper
def _bound(distances: Floats, minima: Floats, wanted: int) -> float:
    """A distance within which lie `wanted` events and few more, found on the minima of interleaved groups."""
    lanes = _LANES_PER_NEIGHBOUR * wanted // 16 * 16 + 16
    if lanes > len(distances):
        return math.inf
    minima = minima[:lanes]
    _scale_into(minima, distances, 1.0)
    for start in range(lanes, len(distances), lanes):
        part = distances[start : start + lanes]
        for lane in range(len(part)):
            minima[lane] = part[lane] if part[lane] < minima[lane] else minima[lane]
    low, high = 0.0, 0.0
    for lane in range(wanted):
        high = max(high, minima[lane])
    for _ in range(_BISECTIONS):
        middle, within = (low + high) / 2, 0
        for lane in range(len(minima)):
            within += minima[lane] <= middle
        low, high = (low, middle) if within >= wanted else (middle, high)
        if within == wanted:
            break
    return high


@helper
def _insert(search: Search, found: int, place: int, distance: float) -> int:
    full = found == len(search.nearest)
    if not distance < (search.distance[found - 1] if full else math.inf):
        return found
    rank = found - 1 if full else found
    while rank > 0 and search.distance[rank - 1] > distance:
        search.distance[rank], search.nearest[rank] = search.distance[rank - 1], search.nearest[rank - 1]
        rank -= 1
    search.distance[rank], search.nearest[rank] = distance, place
    return found if full else found + 1
