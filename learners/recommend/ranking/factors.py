"""Implicit matrix factorization by sampled softmax, with a step size for each user and item.

A user's taste is their own vector plus the mean of their latest items' vectors, so it is of use from the first
touch. Negatives are drawn from recent touches, which leaves popularity to trending and taste to the factors.
"""

import math

import numpy as np

from learners.jit import helper
from learners.prefetch import fetch
from learners.recommend.catalog import Roster, place_of, row_of
from learners.recommend.ranking.dot import dot
from learners.recommend.ranking.layout import LAG_DECAY, Items, Scopes, Slate, Users, draw, is_marked
from learners.recommend.singles import Singles

SAMPLE = 2048
NEGATIVES = 20
OWN, OF_RECENT, OF_LAST, WHOLE, PULL = range(5)
TASTES = 5
_ITEM_RATE = 1.0
_USER_RATE = 0.5
_SHRINK = 0.003
_MAX_ITEM_STEPS, _MAX_USER_STEPS = 200.0, 20.0
_START_LENGTH = 0.5


@helper
def _mix(target: Singles, keep: float, source: Singles, share: float) -> None:
    for factor in range(len(target)):
        target[factor] = np.float32(keep) * target[factor] + np.float32(share) * source[factor]


@helper
def start_factors(items: Items, scopes: Scopes, scope: int, item: int) -> None:
    width = items.factors.shape[1]
    for factor in range(width):
        items.factors[item, factor] = (2 * draw(scopes, scope) - 1) * _START_LENGTH * math.sqrt(3 / width)


@helper
def find_tastes(users: Users, items: Items, slate: Slate, user: int, recents: int) -> None:
    for factor in range(slate.tastes.shape[1]):
        slate.tastes[OWN, factor] = users.factors[user, factor] if recents else 0.0
        slate.tastes[OF_LAST, factor] = items.factors[slate.recent[0], factor] if recents else 0.0
        slate.tastes[OF_RECENT, factor] = slate.tastes[PULL, factor] = slate.tastes[WHOLE, factor] = 0.0
    total, decay = 0.0, 1.0
    for lag in range(recents):
        share = decay * slate.recent_weight[lag]
        total += share
        decay *= LAG_DECAY
        _mix(slate.tastes[OF_RECENT], 1 - share / total, items.factors[slate.recent[lag]], share / total)


@helper
def learn_factors(
    users: Users, items: Items, scopes: Scopes, roster: Roster, slate: Slate, user: int, item: int, weight: float
) -> None:
    """Call `find_tastes` and mark what the user has seen first. A negative weight moves the user away."""
    scope, whole, pull, chance = roster.scope[item], slate.tastes[WHOLE], slate.tastes[PULL], slate.chance
    if weight < 0:
        if dot(users.factors[user], items.factors[item]) > -1:
            _mix(users.factors[user], 1.0, items.factors[item], 0.1 * max(weight, -1.0))
        return
    _mix(whole, 0.0, slate.tastes[OWN], 1.0)
    _mix(whole, 1.0, slate.tastes[OF_RECENT], 1.0)
    slate.drawn[0], drawn = item, 1
    for at in range(1, 1 + NEGATIVES):
        slate.drawn[at] = scopes.sample[scope, int(draw(scopes, scope) * min(scopes.sampled[scope], SAMPLE))]
        fetch((roster.handle, slate.mark, items.factors, items.steps), place_of(slate.drawn[at]))
    for at in range(1, 1 + NEGATIVES):
        other = row_of(roster, slate.drawn[at])
        if other >= 0 and other != item and not is_marked(slate, other):
            slate.drawn[drawn] = other
            drawn += 1
    total = 0.0
    for at in range(drawn):
        chance[at] = math.exp(min(max(dot(whole, items.factors[slate.drawn[at]]), -30.0), 30.0))
        total += chance[at]
    length = dot(whole, whole)
    for at in range(drawn):
        row, error = slate.drawn[at], weight * ((at == 0) - chance[at] / total)
        _mix(pull, 1.0, items.factors[row], error)
        items.steps[row] = min(items.steps[row] + error * error * length, _MAX_ITEM_STEPS)
        rate = _ITEM_RATE / math.sqrt(0.1 + items.steps[row])
        _mix(items.factors[row], 1 - rate * _SHRINK * abs(error), whole, rate * error)
        roster.changed[row] = True
    users.steps[user] = min(users.steps[user] + dot(pull, pull), _MAX_USER_STEPS)
    rate = _USER_RATE / math.sqrt(0.1 + users.steps[user])
    _mix(users.factors[user], 1 - rate * _SHRINK * weight, pull, rate)
    if draw(scopes, scope) < weight:
        scopes.sample[scope, scopes.sampled[scope] % SAMPLE] = roster.handle[item]
        scopes.sampled[scope] += 1
