"""Chains the recommender's stages, and does the upkeep that falls between events."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from learners.decay import parse_duration_us
from learners.monitoring.drift import Alarms, DriftDetector
from learners.recommend.catalog import MAX_ROWS, REQUEST, TOUCH, Catalog, Interactions, Members
from learners.recommend.clock import ScopeClock
from learners.recommend.clusters import Clusters
from learners.recommend.ranking import Asks, Ranked, Ranker, RankingSettings
from learners.recommend.ratings import Rater, RatingSettings
from learners.recommend.scores import Scores, Served
from state.arrays import Floats2, Ints
from state.table import ABSENT, Block

WATCHED = ("hit_rate", "rating_error")
_NO_ALARMS = Alarms._make([np.zeros(0, np.int64)] * len(Alarms._fields))
_SWEEPS_PER_RETENTION = 16
_CLUSTERED_ITEMS = 2000
_REPORTS_PER_CLUSTERING = 8


class RecommenderSettings(RankingSettings, frozen=True, kw_only=True):
    ratings: RatingSettings = RatingSettings()
    max_users: Annotated[int, Meta(ge=2, le=MAX_ROWS)] = 1_000_000
    max_items: Annotated[int, Meta(ge=2, le=MAX_ROWS)] = 200_000
    max_scopes: Annotated[int, Meta(ge=1, le=100_000)] = 1000
    forget_after: str = "365d"
    clusters: Annotated[int, Meta(ge=1, le=256)] = 12
    report_every: Annotated[int, Meta(ge=1)] = 1000

    def __post_init__(self) -> None:
        getattr(super(), "__post_init__", lambda: None)()
        parse_duration_us(self.forget_after)


class Activity(NamedTuple):
    ts_us: Ints
    serial: Ints


class Answers(NamedTuple):
    ranked: Ranked
    ratings: Floats2
    alarms: Alarms
    """Its columns are `WATCHED`, and its lines are events."""


class Recommender:
    def __init__(self, settings: RecommenderSettings) -> None:
        self.settings, self._retention_us = settings, parse_duration_us(settings.forget_after)
        self.catalog = catalog = Catalog(settings.max_users, settings.max_items, settings.max_scopes)
        self.clock = ScopeClock(catalog.scopes, max(1, self._retention_us // _SWEEPS_PER_RETENTION))
        self.ranker, self.rater = Ranker(catalog, settings), Rater(catalog, settings.ratings)
        self.scores = Scores(catalog)
        self.listener: Callable[[Interactions, Ranked, Floats2], None] | None = None
        self._detector = DriftDetector(catalog.scopes, "drift", len(WATCHED))
        width = self.ranker.item_factors(np.zeros(0, np.int64)).shape[1]
        self.clusters = Clusters(catalog, settings.clusters, width)
        self._activity: dict[Members, Block[Activity]] = {
            members: members.table.declare("activity", Activity) for members in (catalog.users, catalog.items)
        }

    def note_activity(self, members: Members, rows: Ints, ts_us: Ints, serial: Ints) -> None:
        activity = self._activity[members].arrays
        activity.ts_us[rows], activity.serial[rows] = ts_us, serial

    def run(self, events: Interactions, asks: Asks) -> Answers:
        ratings, ranked = self.rater.run(events), self.ranker.run(events, asks)
        if (events.kind == REQUEST).all():
            return Answers(ranked, ratings, _NO_ALARMS)
        if self.listener:
            self.listener(events, ranked, ratings)
        rating = ratings[:, 0].copy()
        self.scores.run(events, Served(ranked.items, ranked.count, ranked.rank, ranked.trending_rank, rating))
        touches = np.flatnonzero(events.kind == TOUCH)
        watched = np.column_stack([np.where(ranked.rank < 0, np.nan, ranked.rank > 0), rating - events.rating])
        alarms = self._detector.run(events.scope[touches], watched[touches])
        return Answers(ranked, ratings, alarms._replace(line=touches[alarms.line]))

    def ask(self, scope: int, user: int, ts_us: int, length: int, among: Ints | None = None) -> Ints:
        """The rows of one list. It changes nothing."""
        one, none = np.ones(1, np.int64), np.zeros(0, np.int64)
        rows = scope * one, user * one, ABSENT * one, ABSENT * one
        event = Interactions(REQUEST * one, *rows, np.zeros(1), np.full(1, np.nan), ts_us * one)
        candidates = none if among is None else np.array(among, np.int64)
        starts = np.zeros(2, np.int64), np.array([0, len(candidates)])
        ranked = self.ranker.run(
            event, Asks(length * one, starts[0], none, starts[1], candidates, one * (among is not None) > 0)
        )
        return ranked.items[0, : ranked.count[0]]

    def forget_idle(self, scope: int, now_us: int) -> None:
        for members, activity in self._activity.items():
            rows = self._rows_of(members, scope)
            if members is self.catalog.items:
                rows = rows[~self.ranker.withdrawn(rows)]  # Or a stray event would bring it back.
            members.table.evict(rows[activity.arrays.ts_us[rows] < now_us - self._retention_us])

    def report(self, scope: int, serial: int) -> dict[str, Any]:
        number = serial // self.settings.report_every
        if number < _REPORTS_PER_CLUSTERING or number % _REPORTS_PER_CLUSTERING == 0:
            rows = self._rows_of(self.catalog.items, scope)
            last_event = self._activity[self.catalog.items].arrays.serial[rows]
            if len(rows) > _CLUSTERED_ITEMS:
                recent = last_event >= np.partition(last_event, -_CLUSTERED_ITEMS)[-_CLUSTERED_ITEMS]
                rows, last_event = rows[recent], last_event[recent]
            active = rows[np.argsort(-last_event, kind="stable")[:_CLUSTERED_ITEMS]]
            self.clusters.fit(scope, active, self.ranker.item_factors(active))
        weights = {"ranking_weights": self.ranker.weights(scope), "rating_weights": self.rater.weights(scope)}
        return self.scores.close_window(scope) | weights

    def _rows_of(self, members: Members, scope: int) -> Ints:
        return np.flatnonzero((members.roster.handle != 0) & (members.roster.scope == scope))
