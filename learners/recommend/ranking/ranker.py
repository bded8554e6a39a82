"""Declares the ranker's state, runs its kernel, and answers look-ups."""

from typing import Annotated

import msgspec
import numpy as np

from learners.recommend.catalog import FOLLOW, MAX_ROWS, REQUEST, TOUCH, Catalog, Interactions, Members
from learners.recommend.ranking.blend import PRIOR
from learners.recommend.ranking.candidates import PER_FOLLOW, SOURCES
from learners.recommend.ranking.factors import NEGATIVES, SAMPLE, TASTES
from learners.recommend.ranking.layout import (
    AFTER,
    BEFORE,
    COUNTS,
    RECENT,
    SIGNALS,
    SITUATIONS,
    SPEEDS,
    TOP,
    VISIT,
    WIDTH,
    Handles,
    Histories,
    Items,
    Model,
    Scopes,
    Slate,
    Users,
)
from learners.recommend.ranking.trending import LEADERS
from learners.recommend.ranking.walk import Asks, Ranked, walk
from learners.recommend.tally import tally
from state.arrays import Bools, Floats, Floats2, Ints
from state.columns import Lists
from state.table import ABSENT

_FANS = 8
_COMPARED_VISITS = 200


class RankingSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    list_length: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 10
    repeats: bool = False
    """Whether a list may hold items that the user has already touched."""
    max_history: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 4000
    max_neighbours: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 128
    max_follows: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 200
    max_links: Annotated[int, msgspec.Meta(ge=1, le=100)] = 8
    factors: Annotated[int, msgspec.Meta(ge=4, le=256, multiple_of=4)] = 32


class Ranker:
    """Scores each touch, learns it, and makes the lists that are asked for."""

    def __init__(self, catalog: Catalog, settings: RankingSettings) -> None:
        self._catalog, self.settings = catalog, settings
        users, factors, neighbours = catalog.users.table, (settings.factors,), settings.max_neighbours
        self._users = users.declare("ranking", Users, factors=factors)
        self._histories = users.add("ranking.history", Lists(VISIT))
        self._follows = users.add("ranking.follows", Lists(np.int64))
        self._items = catalog.items.table.declare(
            "ranking",
            Items,
            level=(SPEEDS,),
            neighbours=(neighbours,),
            counts=(COUNTS, neighbours),
            totals=(COUNTS,),
            factors=factors,
            links=(settings.max_links,),
            fans=(_FANS,),
        )
        self._scopes = catalog.scopes.declare(
            "ranking",
            Scopes,
            leaders=(SPEEDS, LEADERS),
            leader_levels=(SPEEDS, LEADERS),
            trend_hits=(SPEEDS,),
            sample=(SAMPLE,),
            shift=(SITUATIONS, WIDTH),
            curvature=(SITUATIONS, WIDTH, WIDTH),
            lessons=(SITUATIONS,),
        )
        self._shelves = catalog.scopes.add("ranking.shelf", Lists(np.int64))
        self._slate = _slate(0, 0, settings.factors)

    def run(self, events: Interactions, asks: Asks) -> Ranked:
        """An event's list is made after it is learned. The lists are as wide as the longest that is asked for."""
        settings, size, width = self.settings, len(events.kind), int(asks.length.max(initial=0))
        _reserve(self._histories, events.user[events.kind == TOUCH], 1, settings.max_history)
        _reserve(self._follows, events.user[events.kind == FOLLOW], 1, settings.max_follows)
        _reserve(self._shelves, events.scope[(events.kind != REQUEST) & (events.scope != ABSENT)], 2, ABSENT)
        model = Model(
            self._users.arrays,
            self._items.arrays,
            self._scopes.arrays,
            self._catalog.users.roster,
            self._catalog.items.roster,
            Histories(self._histories.pool, self._histories.start, self._histories.length),
            Handles(self._follows.pool, self._follows.start, self._follows.length),
            Handles(self._shelves.pool, self._shelves.start, self._shelves.length),
            settings.max_history,
            settings.max_follows,
            settings.repeats,
        )
        gathered = SPEEDS * LEADERS + RECENT + SOURCES * (settings.max_neighbours + settings.max_links)
        slots = max(
            gathered + PER_FOLLOW * settings.max_follows, width, TOP, np.diff(asks.candidate_start).max(initial=0)
        )
        if len(self._slate.row) < slots or len(self._slate.mark) < len(model.items.born):
            self._slate = _slate(len(model.items.born), slots, settings.factors)
        out = Ranked(
            items=np.full((size, width), ABSENT),
            count=np.zeros(size, np.int64),
            scores=np.zeros((size, width)),
            because=np.full((size, width), ABSENT),
            fallback=np.zeros(size, np.bool_),
            rank=np.full(size, -1),
            trending_rank=np.full(size, -1),
        )
        walk(model, self._slate, events, asks, out)
        return out

    def weights(self, scope_row: int) -> dict[str, float]:
        """Each signal's weight in the blend, averaged over the situations by how much each has lately taught."""
        lessons, shift = self._scopes.arrays.lessons[scope_row], self._scopes.arrays.shift[scope_row]
        mean = (lessons[:, None] * shift).sum(axis=0) / (lessons.sum() or 1.0)
        return dict(zip(SIGNALS, (PRIOR + mean).tolist(), strict=True))

    def history(self, user_row: int) -> Ints:
        """The rows of the items that a user has touched, oldest first."""
        return self._visited(user_row, liked_only=False)

    def withdrawn(self, rows: Ints) -> Bools:
        return self._items.arrays.withdrawn[rows]

    def item_factors(self, rows: Ints) -> Floats2:
        return self._items.arrays.factors[rows].astype(np.float64)

    def similar_items(self, item_row: int, count: int) -> tuple[Ints, Floats]:
        """The item's neighbours that aren't withdrawn, by co-occurrence over the geometric mean of both totals."""
        items = self._items.arrays
        rows, live = _rows_of(self._catalog.items, items.neighbours[item_row])
        together = (items.counts[item_row, AFTER] + items.counts[item_row, BEFORE])[live].astype(np.float64)
        own, theirs = (items.totals[at, AFTER] + items.totals[at, BEFORE] + 1.0 for at in (item_row, rows))
        shown = ~items.withdrawn[rows]
        return _best(rows[shown], (together / np.sqrt(own * theirs))[shown], count)

    def similar_users(self, user_row: int, count: int) -> tuple[Ints, Floats]:
        """The latest fans of the user's items, by the cosine between the sets of items that each has liked."""
        liked = self._visited(user_row, liked_only=True)
        fans = np.unique(self._items.arrays.fans[liked[-_COMPARED_VISITS:]][::-1], return_index=True)
        rows, _ = _rows_of(self._catalog.users, fans[0][np.argsort(fans[1])])
        rows = rows[rows != user_row]
        theirs = (self._visited(row, liked_only=True) for row in rows.tolist())
        scores = np.array([np.isin(other, liked).sum() / np.sqrt(max(len(other), 1) * len(liked)) for other in theirs])
        return _best(rows[scores > 0], scores[scores > 0], count)

    def _visited(self, user_row: int, liked_only: bool) -> Ints:
        visits = self._histories.pool[self._histories.start[user_row] :][: self._histories.length[user_row]]
        return _rows_of(self._catalog.items, (visits[visits["weight"] > 0] if liked_only else visits)["handle"])[0]


def _rows_of(members: Members, handles: Ints) -> tuple[Ints, Bools]:
    """The rows of the handles that still refer to one, and which those are."""
    rows = handles & (MAX_ROWS - 1)
    live = (handles != 0) & (members.roster.handle.take(rows, mode="clip") == handles)
    return rows[live], live


def _best(rows: Ints, scores: Floats, count: int) -> tuple[Ints, Floats]:
    order = np.argsort(-scores, kind="stable")[:count]
    return rows[order], scores[order]


def _reserve(lists: Lists, rows: Ints, each: int, limit: int) -> None:
    if len(rows):
        distinct, times = tally(rows)
        lists.reserve(distinct, np.minimum(lists.length[distinct] + each * times, limit))


def _slate(items: int, slots: int, factors: int) -> Slate:
    return Slate(
        base=np.zeros(1, np.int64),
        size=np.zeros(1, np.int64),
        mark=np.zeros(items, np.int64),
        row=np.zeros(slots, np.int64),
        signals=np.zeros((WIDTH, slots), np.float32),
        logit=np.zeros(slots, np.float32),
        chance=np.zeros(slots),
        score=np.zeros(slots),
        because=np.zeros(slots, np.int64),
        support=np.zeros(slots, np.float32),
        best=np.zeros(slots, np.int64),
        places=np.zeros(slots, np.int64),
        recent=np.zeros(RECENT, np.int64),
        recent_weight=np.zeros(RECENT),
        trend_rank=np.zeros(SPEEDS, np.int64),
        tastes=np.zeros((TASTES, factors), np.float32),
        drawn=np.zeros(1 + NEGATIVES, np.int64),
        vectors=np.zeros((2, WIDTH)),
        triangle=np.zeros((WIDTH, WIDTH)),
    )
