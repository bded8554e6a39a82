"""Learns how much each feature, and age, should count in the distance.

Each step is down the gradient of the squared error that a kernel-weighted mean of the neighbours makes on an event
not yet in the window, with respect to the logarithms of the weights.
"""

import math

from learners.jit import helper
from learners.models.neighbours.shares import closeness
from learners.models.neighbours.window import Metric, Search, State, term
from learners.models.scaling import standardised
from state.arrays import Floats

JUDGES = 16
"""How many neighbours a step looks at."""
_FIRST_STEP = 2 * JUDGES
_EVERY_LABEL_UNTIL = 2000
_THEN_EVERY = 3
_FIRST_RATE, _LAST_RATE, _RATE_HALVES_AFTER = 0.06, 0.015, 1000
_POWER_MEMORY = 200
_MOST_SURPRISE = 4.0
_LEAST_LOG, _MOST_LOG = -3.0, 3.0
_FIRST_AGEING = 0.5


@helper
def due(learned: int) -> bool:
    return learned >= _FIRST_STEP and (learned < _EVERY_LABEL_UNTIL or learned % _THEN_EVERY == 0)


@helper
def blame_labels(state: State, search: Search, row: int, label: float, shares: Floats, blame: Floats) -> None:
    """For each neighbour, how much a greater share would have lowered the error."""
    mean = 0.0
    for rank in range(len(shares)):
        blame[rank] = standardised(state.label_scale[row], state.labels[row, search.nearest[rank]])
        mean += shares[rank] * blame[rank]
    error = standardised(state.label_scale[row], label) - mean
    for rank in range(len(shares)):
        blame[rank] = error * (blame[rank] - mean)


@helper
def blame_classes(
    labels: Floats, search: Search, label: float, shares: Floats, probabilities: Floats, blame: Floats
) -> None:
    """As `blame_labels`, for the Brier score."""
    common = -probabilities[int(label)]
    for probability in probabilities:
        common += probability * probability
    for rank in range(len(shares)):
        own = labels[search.nearest[rank]]
        blame[rank] = common + (own == label) - probabilities[int(own)]


@helper
def step(
    state: State, metric: Metric, search: Search, row: int, features: int, weight: float, shares: Floats, blame: Floats
) -> None:
    edge, learned, window = search.distance[len(shares)], state.learned[row], len(metric.staleness)
    total, drift, usual_weight = 0.0, 0.0, 0.0
    for rank in range(len(shares)):
        blame[rank] *= shares[rank] / closeness(search.distance[rank], edge)
        total += search.distance[rank]
        drift += blame[rank] * search.distance[rank]
        usual_weight += state.weights[row, search.nearest[rank]] / len(shares)
    if not 1e-100 < total < 1e300:
        return
    size = min(weight / usual_weight, _MOST_SURPRISE) / edge
    rate = max(_FIRST_RATE / (1 + learned / _RATE_HALVES_AFTER), _LAST_RATE)
    oldest = learned % window
    for feature in range(-1, features):
        own, own_total = 0.0, 0.0
        for rank in range(len(shares)):
            place = search.nearest[rank]
            if feature < 0:
                part = state.relevance[row, 0] * metric.staleness[place - oldest + (window if place < oldest else 0)]
            else:
                gap = state.points[row, search.active[feature], place] - search.query[feature]
                part = term(search.stretch[feature] * gap, metric.manhattan)
            own += blame[rank] * part
            own_total += part
        # The kernel widens with the distances, so only a change relative to the other features has an effect.
        gradient = size * (own - drift * (own_total / total))
        _descend(state, row, 0 if feature < 0 else 1 + search.active[feature], gradient, rate)


@helper
def _descend(state: State, row: int, axis: int, gradient: float, rate: float) -> None:
    power = state.gradient_power[row, axis]
    power += (gradient * gradient - power) / min(state.learned[row] - _FIRST_STEP + 1, _POWER_MEMORY)
    state.gradient_power[row, axis] = power
    move = min(max(gradient / math.sqrt(power + 1e-20), -_MOST_SURPRISE), _MOST_SURPRISE)
    log = min(max(state.log_relevance[row, axis] - rate * move, _LEAST_LOG), _MOST_LOG)
    state.log_relevance[row, axis] = log
    state.relevance[row, axis] = math.exp(log) if axis else _FIRST_AGEING * math.exp(2 * log)
