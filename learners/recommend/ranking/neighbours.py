"""Directed co-occurrence, in a bounded list for each item.

Counts decay with the item's own traffic, not with the clock, so they suit any pace of events.
"""

import math

import numpy as np

from learners.jit import helper
from learners.recommend.catalog import Roster, row_of
from learners.recommend.ranking.layout import AFTER, BEFORE, COUNTS, LAG_DECAY, LATELY, NEXT, Items, Slate

WINDOW = 8
"""A touch is paired with this many of the user's latest items."""
MEMORY = np.array([2000.0, 2000.0, 2000.0, 60.0])
"""For each count, the weight of later pairs that shrinks it by a factor of e."""
_LEAST_TO_DISPLACE = 0.02


@helper
def pair_with_recent(items: Items, roster: Roster, slate: Slate, recents: int, item: int, weight: float) -> None:
    for lag in range(min(recents, WINDOW)):
        earlier = slate.recent[lag]
        if earlier == item:
            continue
        gain = weight * min(slate.recent_weight[lag], 1.0) * LAG_DECAY**lag
        roster.changed[earlier] = True
        for count in (AFTER, BEFORE):
            source, other = (earlier, item) if count == AFTER else (item, earlier)
            _add(items, roster, source, roster.handle[other], count, gain, count == AFTER and lag == 0)


@helper
def _add(items: Items, roster: Roster, source: int, handle: int, direction: int, gain: float, adjacent: bool) -> None:
    neighbours, counts, totals = items.neighbours[source], items.counts[source], items.totals[source]
    place = -1
    for other in range(len(neighbours)):
        place = max(place, other if neighbours[other] == handle else -1)
    if place < 0:
        if gain < _LEAST_TO_DISPLACE:
            return
        weakest = np.inf
        for other in range(len(neighbours)):
            if row_of(roster, neighbours[other]) < 0:
                place = other
                break
            strength = counts[NEXT, other] + counts[AFTER, other] + counts[BEFORE, other] + 3 * counts[LATELY, other]
            if strength < weakest:
                place, weakest = other, strength
        neighbours[place] = handle
        for count in range(COUNTS):
            counts[count, place] = 0
    for count in range(COUNTS):
        kept = np.float32(math.exp(-gain / MEMORY[count]))
        line = counts[count]
        for other in range(len(neighbours)):
            # Denormal numbers are slow, so a count that has all but gone becomes 0.
            line[other] = line[other] * kept if line[other] > np.float32(1e-12) else np.float32(0)
        added = gain if count in (direction, LATELY) or (count == NEXT and adjacent) else 0.0
        line[place] += added
        totals[count] = totals[count] * kept + added
