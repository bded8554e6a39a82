"""Gathers a bounded set of items for one list. Every route goes through `offer`, which applies the serving rules."""

import numpy as np

from learners.jit import helper
from learners.prefetch import fetch
from learners.recommend.catalog import Roster, place_of, row_of
from learners.recommend.ranking.layout import (
    AFTER,
    AGREEMENT,
    BARRED,
    BEFORE,
    COUNTS,
    FACTORS,
    FOLLOWS,
    LAG_DECAY,
    LATELY,
    LINKS,
    NEAR_HISTORY,
    NEXT,
    REPEAT,
    SEEN,
    SPEEDS,
    TOP,
    Handles,
    Histories,
    Items,
    Model,
    Scopes,
    Slate,
    is_marked,
)
from learners.recommend.ranking.trending import LEADERS
from state.arrays import Ints
from state.table import ABSENT

SOURCES = 12
"""How many of the user's latest items lend their neighbours."""
PER_FOLLOW = 5
_OPEN_SOURCES = 3
_PER_SPEED = 24
_SHRINK = 3.0


@helper
def bar(slate: Slate, row: int, why: int) -> None:
    slate.mark[row] = slate.base[0] + why


@helper
def offer(items: Items, slate: Slate, row: int, admit: bool) -> int:
    """The item's slot, or a negative number if it has none. With `admit` it gets one, unless it may not be shown."""
    if row < 0:
        return BARRED
    had = int(slate.mark[row] - slate.base[0])
    if had > SEEN:
        return had
    if not admit or items.withdrawn[row]:
        return BARRED
    slot = int(slate.size[0])
    slate.size[0] += 1
    slate.mark[row] = slate.base[0] + slot
    slate.row[slot], slate.because[slot], slate.support[slot] = row, ABSENT, 0
    for signal in range(FACTORS):
        slate.signals[signal, slot] = 0
    slate.signals[REPEAT, slot] = had == SEEN
    return slot


@helper
def bar_history(histories: Histories, roster: Roster, slate: Slate, user: int, repeats: bool) -> None:
    for place in range(histories.start[user], histories.start[user] + histories.length[user]):
        row = row_of(roster, histories.pool[place]["handle"])
        if row >= 0:
            bar(slate, row, SEEN if repeats and histories.pool[place]["weight"] >= 0 else BARRED)


@helper
def offer_trending(
    items: Items, scopes: Scopes, roster: Roster, slate: Slate, scope: int, length: int, touched: int
) -> None:
    """Also notes where each half-life alone would rank the touched item."""
    for speed in range(SPEEDS):
        slate.trend_rank[speed] = offered = 0
        for place in range(LEADERS):
            row = row_of(roster, scopes.leaders[scope, speed, place])
            if offer(items, slate, row, True) >= 0:
                offered += 1
                if row == touched and offered <= TOP:
                    slate.trend_rank[speed] = offered
                if offered >= max(_PER_SPEED, length):
                    break


@helper
def offer_follows(model: Model, slate: Slate, user: int, admit: bool) -> bool:
    """True if someone the user follows has an item to offer."""
    follows, histories, found = model.follows, model.histories, False
    for edge in range(follows.start[user], follows.start[user] + follows.length[user]):
        followed = row_of(model.user_roster, follows.pool[edge])
        if followed < 0:
            continue
        end = histories.start[followed] + histories.length[followed]
        for back in range(min(PER_FOLLOW, histories.length[followed])):
            visit = histories.pool[end - 1 - back]
            if visit["weight"] > 0:
                slot = offer(model.items, slate, row_of(model.item_roster, visit["handle"]), admit)
                if slot >= 0:
                    slate.signals[FOLLOWS, slot] += 0.85**back
                    found = True
    return found


@helper
def offer_neighbours(items: Items, roster: Roster, slate: Slate, recents: int, admit: bool) -> None:
    """The latest few items bring in their neighbours and links; earlier ones only add to the evidence."""
    signals, decay = slate.signals, 1.0
    for lag in range(min(recents, SOURCES)):
        source, weight = slate.recent[lag], slate.recent_weight[lag]
        opening = admit and lag < _OPEN_SOURCES
        if lag + 1 < recents:
            fetch((items.links, items.totals, items.neighbours), slate.recent[lag + 1])
        for handle in items.links[source]:
            slot = offer(items, slate, row_of(roster, handle), opening)
            if slot >= 0 and signals[LINKS, slot] == 0:
                signals[LINKS, slot], slate.because[slot], slate.support[slot] = decay, source, np.inf
        counts, totals, first = items.counts[source], items.totals[source], COUNTS if lag else 0
        per_next, per_after = weight / (totals[NEXT] + _SHRINK), weight / (totals[AFTER] + _SHRINK)
        per_before, per_lately = weight / (totals[BEFORE] + _SHRINK), weight / (totals[LATELY] + _SHRINK)
        for place in slate.places[: _shortlist(items.neighbours[source], roster, slate, opening)]:
            slot = offer(items, slate, row_of(roster, items.neighbours[source, place]), opening)
            if slot < 0:
                continue
            after, before = counts[AFTER, place] * per_after, counts[BEFORE, place] * per_before
            signals[first + NEXT, slot] += decay * counts[NEXT, place] * per_next
            signals[first + AFTER, slot] += decay * after
            signals[first + BEFORE, slot] += decay * before
            signals[first + LATELY, slot] += decay * counts[LATELY, place] * per_lately
            signals[NEAR_HISTORY, slot] += (after + before) / SOURCES
            signals[AGREEMENT, slot] += 1
            if decay * (after + before) > slate.support[slot]:
                slate.because[slot], slate.support[slot] = source, decay * (after + before)
        decay *= LAG_DECAY


@helper
def _shortlist(neighbours: Ints, roster: Roster, slate: Slate, opening: bool) -> int:
    """Put the places that may get a slot in `slate.places`. With no branch on a mark, the reads of them overlap."""
    count = 0
    for place in range(len(neighbours)):
        if neighbours[place] == 0:
            break
        row = min(place_of(neighbours[place]), len(slate.mark) - 1)
        slate.places[count] = place
        count += opening or is_marked(slate, row)
        if opening:
            fetch((roster.handle, slate.mark), row)
    return count


@helper
def fill_from_shelf(items: Items, shelves: Handles, roster: Roster, slate: Slate, scope: int, length: int) -> None:
    """Newest first. It passes over only what is barred for this list, or evicted and not yet swept."""
    place = shelves.length[scope]
    while place > 0 and slate.size[0] < length:
        place -= 1
        offer(items, slate, row_of(roster, shelves.pool[shelves.start[scope] + place]), True)
