"""Runs every part and the blend over a batch of events, on the catalog's tables."""

import math
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from learners.jit import helper, kernel
from learners.recommend.catalog import REQUEST, TOUCH, Catalog, Interactions, Roster
from learners.recommend.ratings.blend import ERRORS, WIDTH, fill_inputs, learn_blend, named_weights, predict_blend
from learners.recommend.ratings.factors import (
    BIAS,
    BIASES_WIDTH,
    learn_biases,
    learn_factors,
    predict_biases,
    predict_factors,
    profile_width,
    relative_fame,
)
from learners.recommend.ratings.neighbours import (
    FIRST_LENGTH,
    PAIR,
    RATED,
    Histories,
    Neighbours,
    learn_pairs,
    lengthen,
    predict_neighbours,
    remember,
)
from learners.recommend.ratings.scale import Scales, as_rating, learn_scale
from learners.recommend.singles import Singles
from learners.recommend.tally import tally
from state.arrays import Bools, Floats, Floats2, Floats3, Ints
from state.columns import Lists
from state.table import ABSENT

PARTS = ("biases", "factorization", "neighbours")

_FACTORS_AT = BIASES_WIDTH + ERRORS
"""A row holds the profile of biases alone, a user's errors or an item's serial number, and the factorization's."""


class RatingSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    factors: Annotated[int, msgspec.Meta(ge=1, le=63)] = 8
    history: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 128
    """How many of a user's latest ratings the KNN keeps."""
    neighbours: Annotated[int, msgspec.Meta(ge=FIRST_LENGTH, le=65536)] = 128
    """The most pairs that an item keeps, rounded down to a power of two."""
    nearest: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 30
    """How many of the user's rated items are averaged."""


class _Scopes(NamedTuple):
    scale: Scales
    shift: Floats2
    gram: Floats3
    moment: Floats2


class _Profiles(NamedTuple):
    pool: Singles
    start: Ints
    length: Ints


class _Work(NamedTuple):
    longest_history: int
    longest_list: int
    blank: Singles
    """The profile of a stranger, which is never written."""
    inputs: Floats
    nearest: Floats2


@helper
def _start_profile(profiles: _Profiles, row: int, width: int) -> None:
    if profiles.length[row] == 0:
        profiles.length[row] = width
        for place in range(profiles.start[row], profiles.start[row] + width):
            profiles.pool[place] = 0


@kernel
def _rate(
    events: Interactions,
    wanted: Ints,
    taught: Bools,
    scopes: _Scopes,
    users: _Profiles,
    items: _Profiles,
    histories: Histories,
    lists: Neighbours,
    roster: Roster,
    work: _Work,
    out: Floats2,
) -> None:
    width = len(work.blank)
    for event in wanted:
        scope, user_row, item_row, learn = events.scope[event], events.user[event], events.item[event], taught[event]
        if learn:
            _start_profile(users, user_row, width)
            _start_profile(items, item_row, width)
        user, item, history = work.blank, work.blank, histories.pool[:0]
        if user_row != ABSENT and users.length[user_row]:
            user = users.pool[users.start[user_row] :][:width]
            history = histories.pool[histories.start[user_row] :][: histories.length[user_row]]
        if item_row != ABSENT and items.length[item_row]:
            item = items.pool[items.start[item_row] :][:width]
        user_bias, errors, user_factors = user[:BIASES_WIDTH], user[BIASES_WIDTH:_FACTORS_AT], user[_FACTORS_AT:]
        item_bias, item_factors = item[:BIASES_WIDTH], item[_FACTORS_AT:]
        serial = int(item[BIASES_WIDTH]) << 16 | int(item[BIASES_WIDTH + 1])  # In halves, which float32 holds exactly.

        scale = scopes.scale[scope]
        biases = neighbours = predict_biases(user_bias, item_bias)
        factorization = predict_factors(scale, user_factors, item_factors)
        if serial:
            neighbours += predict_neighbours(history, lists, roster, item_row, serial, user_bias[BIAS], work.nearest)
        fill_inputs(
            work.inputs, biases, factorization, neighbours, errors, relative_fame(scale, item_factors), len(history)
        )
        scores = (predict_blend(scopes.shift[scope], work.inputs), biases, factorization, neighbours)
        for column in range(len(scores)):
            out[event, column] = as_rating(scale, scores[column])
        if not learn:
            continue

        score = learn_scale(scale, events.rating[event])
        learn_blend(scopes.shift[scope], scopes.gram[scope], scopes.moment[scope], work.inputs, errors, score)
        learn_biases(user_bias, item_bias, score - biases)
        learn_factors(scale, user_factors, item_factors, score - factorization)
        if not serial:
            serial = scale["serial"]
            item[BIASES_WIDTH], item[BIASES_WIDTH + 1] = serial >> 16, serial & 0xFFFF
            lengthen(lists, item_row)
        net = score - item_bias[BIAS]
        learn_pairs(history, lists, roster, item_row, net, user_bias[BIAS], work.longest_list)
        remember(histories, user_row, roster, item_row, serial, net, work.longest_history)


class Rater:
    """All that it keeps for a user or an item is in lists, which stay empty until that row has a rating."""

    def __init__(self, catalog: Catalog, settings: RatingSettings) -> None:
        self._catalog = catalog
        users, items = catalog.users.table, catalog.items.table
        self._scopes = catalog.scopes.declare("ratings", _Scopes, shift=(WIDTH,), gram=(WIDTH, WIDTH), moment=(WIDTH,))
        self._users, self._items = (table.add("ratings.profile", Lists(np.float32)) for table in (users, items))
        self._histories = users.add("ratings.history", Lists(RATED))
        self._lists = items.add("ratings.neighbours", Lists(PAIR))
        self._work = _Work(
            longest_history=settings.history,
            longest_list=1 << int(math.log2(settings.neighbours)),
            blank=np.zeros(_FACTORS_AT + profile_width(settings.factors), np.float32),
            inputs=np.zeros(WIDTH),
            nearest=np.zeros((settings.nearest, 2)),
        )

    def run(self, events: Interactions) -> Floats2:
        """A line for each event: the blend, then each of PARTS, made before learning. NaN where there is none.

        A touch with a rating is predicted and learned. A request is only predicted, as for an item that nobody has
        rated if its item is ABSENT. A scope has no predictions until it has had a rating.
        """
        out = np.full((len(events.kind), 1 + len(PARTS)), np.nan)
        scoped = events.scope != ABSENT
        taught = (events.kind == TOUCH) & np.isfinite(events.rating) & scoped
        taught &= (events.user != ABSENT) & (events.item != ABSENT)
        wanted = np.flatnonzero(taught | (events.kind == REQUEST) & scoped)
        if taught.any():
            self._reserve(events.user[taught], events.item[taught])
        if len(wanted):
            _rate(
                events,
                wanted,
                taught,
                self._scopes.arrays,
                _Profiles(self._users.pool, self._users.start, self._users.length),
                _Profiles(self._items.pool, self._items.start, self._items.length),
                Histories(self._histories.pool, self._histories.start, self._histories.length),
                Neighbours(self._lists.pool, self._lists.start, self._lists.length),
                self._catalog.items.roster,
                self._work,
                out,
            )
        return out

    def weights(self, scope_row: int) -> dict[str, float]:
        """The blend's weight for each of PARTS, for the user's latest errors, and for a constant."""
        return named_weights(self._scopes.arrays.shift[scope_row])

    def _reserve(self, users: Ints, items: Ints) -> None:
        work = self._work
        users, ratings = tally(users)
        self._users.reserve(users, np.full(len(users), len(work.blank)))
        self._histories.reserve(users, np.minimum(self._histories.length[users] + ratings, work.longest_history))
        items, ratings = tally(items)
        self._items.reserve(items, np.full(len(items), len(work.blank)))
        doubled = np.maximum(self._lists.length[items], FIRST_LENGTH) << np.minimum(ratings, 16)
        self._lists.reserve(items, np.minimum(doubled, work.longest_list))
