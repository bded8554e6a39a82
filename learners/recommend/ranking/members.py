"""Keeps the plain facts: which items can be shown, what each user has touched, follows and editors' links."""

from learners.jit import helper
from learners.recommend.catalog import Roster, row_of
from learners.recommend.ranking.factors import start_factors
from learners.recommend.ranking.layout import RECENT, SPEEDS, Handles, Histories, Items, Scopes, Slate
from learners.recommend.ranking.trending import NEVER, demote, promote
from state.arrays import Ints

_SWEPT = 4
_LOOK_BACK = 256


@helper
def introduce(items: Items, scopes: Scopes, shelves: Handles, roster: Roster, scope: int, item: int) -> None:
    if items.born[item]:
        return
    scopes.births[scope] += 1
    items.born[item] = scopes.births[scope]
    for speed in range(SPEEDS):
        items.level[item, speed] = NEVER
    start_factors(items, scopes, scope, item)
    # Each arrival checks a few places, so evicted items can't pile up on the shelf.
    for _ in range(min(_SWEPT, shelves.length[scope])):
        place = scopes.sweep[scope] % shelves.length[scope]
        if row_of(roster, shelves.pool[shelves.start[scope] + place]) < 0:
            _unshelve(items, shelves, roster, scope, place)
        else:
            scopes.sweep[scope] = place + 1
    _shelve(items, shelves, roster, scope, item)


@helper
def _shelve(items: Items, shelves: Handles, roster: Roster, scope: int, item: int) -> None:
    items.shelf_place[item] = shelves.length[scope]
    shelves.pool[shelves.start[scope] + shelves.length[scope]] = roster.handle[item]
    shelves.length[scope] += 1


@helper
def _unshelve(items: Items, shelves: Handles, roster: Roster, scope: int, place: int) -> None:
    shelves.length[scope] -= 1
    last = shelves.pool[shelves.start[scope] + shelves.length[scope]]
    shelves.pool[shelves.start[scope] + place] = last
    moved = row_of(roster, last)
    if moved >= 0:
        items.shelf_place[moved], roster.changed[moved] = place, True


@helper
def set_withdrawn(items: Items, scopes: Scopes, shelves: Handles, roster: Roster, item: int, withdrawn: bool) -> None:
    if items.withdrawn[item] == withdrawn:
        return
    items.withdrawn[item], scope = withdrawn, roster.scope[item]
    if withdrawn:
        _unshelve(items, shelves, roster, scope, items.shelf_place[item])
        for speed in range(SPEEDS):
            demote(scopes.leaders[scope, speed], scopes.leader_levels[scope, speed], roster.handle[item])
    else:
        _shelve(items, shelves, roster, scope, item)
        promote(items, scopes, scope, item, roster.handle[item])


@helper
def set_edge(edges: Ints, length: int, roster: Roster, handle: int, present: bool) -> int:
    """Add or remove one of the first `length` handles, oldest first, and give the new length. The oldest gives way."""
    kept = 0
    for place in range(length):
        edge, edges[place] = edges[place], 0
        if edge != handle and row_of(roster, edge) >= 0:
            edges[kept] = edge
            kept += 1
    if not present:
        return kept
    if kept == len(edges):
        kept -= 1
        for place in range(kept):
            edges[place] = edges[place + 1]
    edges[kept] = handle
    return kept + 1


@helper
def find_visit(histories: Histories, user: int, handle: int) -> int:
    """The item's place in the user's history, or -1."""
    for place in range(histories.length[user] - 1, -1, -1):
        if histories.pool[histories.start[user] + place]["handle"] == handle:
            return place
    return -1


@helper
def remember(histories: Histories, limit: int, user: int, place: int, handle: int, weight: float) -> None:
    """Make this the user's latest visit. `place` is from `find_visit`."""
    if place >= 0 and weight == 0:
        return  # Seeing an item again undoes neither a like nor a dislike.
    visits, length = histories.pool[histories.start[user] :], histories.length[user]
    if place < 0 and length < limit:
        length += 1
    else:
        for at in range(max(place, 0), length - 1):
            visits[at]["handle"], visits[at]["weight"] = visits[at + 1]["handle"], visits[at + 1]["weight"]
    visits[length - 1]["handle"], visits[length - 1]["weight"] = handle, weight
    histories.length[user] = length


@helper
def find_recent(histories: Histories, roster: Roster, slate: Slate, user: int) -> int:
    """Put the user's latest positive items on the slate, newest first, and give their number."""
    recents, length = 0, histories.length[user]
    for back in range(min(length, _LOOK_BACK)):
        visit = histories.pool[histories.start[user] + length - 1 - back]
        row = row_of(roster, visit["handle"])
        if row >= 0 and visit["weight"] > 0 and recents < RECENT:
            slate.recent[recents], slate.recent_weight[recents] = row, visit["weight"]
            recents += 1
    return recents
