"""Decayed counts at several half-lives, and each scope's leaders by them (forward decay: Cormode et al., 2009)."""

import math

import numpy as np

from learners.jit import helper
from learners.recommend.catalog import Roster, row_of
from learners.recommend.ranking.layout import HALF_LIVES_S, SPEEDS, Items, Scopes
from state.arrays import Floats, Ints

RATES_PER_US = np.array([math.log(2) / (seconds * 1e6) for seconds in HALF_LIVES_S.values()])
LEADERS = 192
NEVER = -1e30
_HIT_MEMORY = 5000


@helper
def count_touch(items: Items, scopes: Scopes, roster: Roster, scope: int, item: int, weight: float) -> None:
    for speed in range(SPEEDS):
        old, new = items.level[item, speed], math.log(weight) + scopes.now_us[scope] * RATES_PER_US[speed]
        items.level[item, speed] = max(old, new) + math.log1p(math.exp(-abs(old - new)))
        # One leader is checked for each touch, so evicted items give up their places.
        leaders = scopes.leaders[scope, speed]
        checked = leaders[scopes.touches[scope] % LEADERS]
        if checked != 0 and row_of(roster, checked) < 0:
            demote(leaders, scopes.leader_levels[scope, speed], checked)
    if not items.withdrawn[item]:
        promote(items, scopes, scope, item, roster.handle[item])


@helper
def promote(items: Items, scopes: Scopes, scope: int, item: int, handle: int) -> None:
    for speed in range(SPEEDS):
        leaders, levels, level = (
            scopes.leaders[scope, speed],
            scopes.leader_levels[scope, speed],
            items.level[item, speed],
        )
        if level == NEVER or (leaders[LEADERS - 1] != 0 and level < levels[LEADERS - 1]):
            continue
        place = 0
        while place < LEADERS - 1 and leaders[place] != handle and leaders[place] != 0:
            place += 1
        while place > 0 and levels[place - 1] <= level:
            leaders[place], levels[place] = leaders[place - 1], levels[place - 1]
            place -= 1
        leaders[place], levels[place] = handle, level


@helper
def demote(leaders: Ints, levels: Floats, handle: int) -> None:
    kept = 0
    for place in range(LEADERS):
        if leaders[place] != handle:
            leaders[kept], levels[kept] = leaders[place], levels[place]
            kept += 1
    if kept < LEADERS:
        leaders[kept], levels[kept] = 0, 0.0


@helper
def best_speed(scopes: Scopes, scope: int) -> int:
    """The half-life whose top 10 has hit most often of late; the longest of any that tie."""
    best = 0
    for speed in range(SPEEDS):
        if scopes.trend_hits[scope, speed] >= scopes.trend_hits[scope, best]:
            best = speed
    return best


@helper
def judge_speeds(scopes: Scopes, scope: int, ranks: Ints, influence: float) -> None:
    for speed in range(SPEEDS):
        scopes.trend_hits[scope, speed] += influence * (
            (ranks[speed] > 0) - scopes.trend_hits[scope, speed] / _HIT_MEMORY
        )
