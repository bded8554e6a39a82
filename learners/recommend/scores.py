"""How well each scope's lists and ratings have done: in the window since its last report, and over its life."""

import math
from typing import NamedTuple

import numpy as np

from learners.jit import kernel
from learners.recommend.catalog import REQUEST, TOUCH, Catalog, Interactions
from state.arrays import Bools, Floats, Floats2, Floats3, Ints, Ints2

_LIFE, _WINDOW, _LAST_WINDOW = range(3)
_TOUCHES, _COLD, _RANKED, _HITS, _GAIN, _TRENDING_HITS, _TRENDING_GAIN, _RATINGS, _SQUARED_ERROR = range(9)


class ScopeState(NamedTuple):
    sums: Floats3
    window: Ints


class ItemState(NamedTuple):
    listed_in: Ints
    """One more than the number of the last window in which the item was on a list."""


class UserState(NamedTuple):
    touched: Bools


class Served(NamedTuple):
    items: Ints2
    length: Ints
    rank: Ints
    trending_rank: Ints
    rating: Floats


class Scores:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._scopes = catalog.scopes.declare("scores", ScopeState, sums=(3, 9))
        self._items = catalog.items.table.declare("scores", ItemState)
        self._users = catalog.users.table.declare("scores", UserState)

    def run(self, events: Interactions, served: Served) -> None:
        changed = self._catalog.items.table.changed
        _run_scores(self._scopes.arrays, self._items.arrays, changed, self._users.arrays, events, served)

    def close_window(self, scope: int) -> dict[str, float | None]:
        sums, window = self._scopes.arrays
        roster = self._catalog.items.roster
        own = (roster.handle != 0) & (roster.scope == scope)
        window[scope] += 1
        listed = np.count_nonzero(own & (self._items.arrays.listed_in == window[scope]))
        sums[scope, _LAST_WINDOW], sums[scope, _WINDOW] = sums[scope, _WINDOW], 0
        return _figures(sums[scope, _LAST_WINDOW]) | {"catalogue_coverage": int(listed) / max(1, int(own.sum()))}

    def pooled(self, recent: bool) -> dict[str, float | None]:
        sums: Floats2 = self._scopes.arrays.sums[self._catalog.scopes.live_rows()].sum(axis=0)
        return _figures(sums[_WINDOW] + sums[_LAST_WINDOW] if recent else sums[_LIFE])


def _figures(sums: Floats) -> dict[str, float | None]:
    def ratio(above: int, below: int) -> float | None:
        return float(sums[above] / sums[below]) if sums[below] else None

    squared_error = ratio(_SQUARED_ERROR, _RATINGS)
    return {
        "rmse": None if squared_error is None else math.sqrt(squared_error),
        "hit_rate": ratio(_HITS, _RANKED),
        "ndcg": ratio(_GAIN, _RANKED),
        "trending_hit_rate": ratio(_TRENDING_HITS, _RANKED),
        "trending_ndcg": ratio(_TRENDING_GAIN, _RANKED),
        "cold_user_share": ratio(_COLD, _TOUCHES),
    }


@kernel
def _run_scores(
    scopes: ScopeState, items: ItemState, changed: Bools, users: UserState, events: Interactions, served: Served
) -> None:
    for event in range(len(events.kind)):
        scope = events.scope[event]
        if events.kind[event] == REQUEST:
            continue
        for place in range(served.length[event]):
            item = served.items[event, place]
            if items.listed_in[item] != scopes.window[scope] + 1:
                items.listed_in[item], changed[item] = scopes.window[scope] + 1, True
        if events.kind[event] != TOUCH:
            continue
        rank, trending, error = (
            served.rank[event],
            served.trending_rank[event],
            served.rating[event] - events.rating[event],
        )
        for span in (_LIFE, _WINDOW):
            sums = scopes.sums[scope, span]
            sums[_TOUCHES] += 1
            sums[_COLD] += not users.touched[events.user[event]]
            sums[_RANKED] += rank >= 0
            if rank > 0:
                sums[_HITS] += 1
                sums[_GAIN] += 1 / math.log2(1 + rank)
            if trending > 0:
                sums[_TRENDING_HITS] += 1
                sums[_TRENDING_GAIN] += 1 / math.log2(1 + trending)
            if math.isfinite(error):
                sums[_RATINGS] += 1
                sums[_SQUARED_ERROR] += error * error
        users.touched[events.user[event]] = True
