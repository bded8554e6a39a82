"""Walks the events in order: scores a touch against the list it would have met, learns it, then makes a list."""

from typing import NamedTuple

from learners.jit import helper, kernel
from learners.prefetch import fetch
from learners.recommend.catalog import FOLLOW, LINK, REQUEST, TOUCH, UNFOLLOW, UNLINK, WITHDRAW, Interactions
from learners.recommend.ranking.blend import learn_blend, score, select
from learners.recommend.ranking.candidates import (
    bar,
    bar_history,
    fill_from_shelf,
    offer,
    offer_follows,
    offer_neighbours,
    offer_trending,
)
from learners.recommend.ranking.factors import find_tastes, learn_factors
from learners.recommend.ranking.layout import (
    BARRED,
    IN_SESSION,
    RETURNING,
    STARTING,
    STRANGER,
    TOP,
    Model,
    Slate,
    clear_marks,
)
from learners.recommend.ranking.members import find_recent, find_visit, introduce, remember, set_edge, set_withdrawn
from learners.recommend.ranking.neighbours import pair_with_recent
from learners.recommend.ranking.signals import describe
from learners.recommend.ranking.trending import best_speed, count_touch, judge_speeds
from state.arrays import Bools, Floats2, Ints, Ints2
from state.table import ABSENT

_SESSION_GAP_US = 30 * 60 * 1_000_000
_ACTIVITY_HALF_LIFE_US = 86_400 * 1_000_000
_SHORT_HISTORY = 30
_USUAL_ACTIVITY = 300.0
_REPEAT_SHARE = 0.25
_MIN_WEIGHT, _MAX_WEIGHT = 1e-6, 20.0


class Asks(NamedTuple):
    """What each event wants back. Event e excludes `exclude[exclude_start[e] : exclude_start[e + 1]]`, and so on."""

    length: Ints
    """0 for no list."""
    exclude_start: Ints
    exclude: Ints
    candidate_start: Ints
    candidates: Ints
    restricted: Bools
    """The event has a list of candidates, which may be empty."""


class Ranked(NamedTuple):
    items: Ints2
    """Rows, best first; ABSENT past `count`."""
    count: Ints  # type: ignore[assignment]  # Hides tuple.count.
    scores: Floats2
    """The chance of coming next, among the candidates. 1 is added for an editor's link that leads the list."""
    because: Ints2
    """The item in the user's history that did most for each, or ABSENT."""
    fallback: Bools
    rank: Ints
    """A positive touch's place, from 1, in the top 10 just before it; 0 for a miss, and -1 if it isn't scored."""
    trending_rank: Ints


@kernel
def walk(model: Model, slate: Slate, events: Interactions, asks: Asks, out: Ranked) -> None:
    for event in range(len(events.kind)):
        kind, scope, user, item = events.kind[event], events.scope[event], events.user[event], events.item[event]
        if scope == ABSENT:
            out.fallback[event] = asks.length[event] > 0
            continue
        if kind == TOUCH:
            fetch(model.items, item)
        place = find_visit(model.histories, user, model.item_roster.handle[item]) if kind == TOUCH else -1
        scored = kind == TOUCH and events.weight[event] > 0 and (place < 0 or model.repeats)
        # A loop, so that the code that builds a list is compiled once.
        for serving in (False, True):
            if serving and kind != REQUEST:
                _learn(model, slate, events, event, place)
            length = asks.length[event] if serving else TOP * scored
            if length == 0:
                continue
            situation = _build(model, slate, events, asks, event, length, serving)
            count = select(slate, length)
            if serving:
                out.count[event], out.fallback[event] = count, situation == STRANGER
                for at in range(count):
                    slot = slate.best[at]
                    out.items[event, at], out.scores[event, at] = slate.row[slot], slate.score[slot]
                    out.because[event, at] = slate.because[slot]
                continue
            chosen = offer(model.items, slate, item, False)
            out.rank[event], out.trending_rank[event] = 0, slate.trend_rank[best_speed(model.scopes, scope)]
            for at in range(count):
                if slate.best[at] == chosen:
                    out.rank[event] = at + 1
            influence = _influence(_activity(model, user, events.ts_us[event])) * min(events.weight[event], 1.0)
            judge_speeds(model.scopes, scope, slate.trend_rank, influence)
            if chosen >= 0:
                learn_blend(model.scopes, slate, scope, situation, chosen, influence)


@helper
def _build(model: Model, slate: Slate, events: Interactions, asks: Asks, event: int, length: int, serving: bool) -> int:
    """Fill the slate with scored candidates, and give the user's situation."""
    items, roster, scope, user = model.items, model.item_roster, events.scope[event], events.user[event]
    clear_marks(slate)
    slate.size[0] = recents = 0
    if user != ABSENT:
        bar_history(model.histories, roster, slate, user, model.repeats)
        recents = find_recent(model.histories, roster, slate, user)
    if serving:
        for row in asks.exclude[asks.exclude_start[event] : asks.exclude_start[event + 1]]:
            if row != ABSENT:
                bar(slate, row, BARRED)
    admit = not (serving and asks.restricted[event])
    if admit:
        offer_trending(items, model.scopes, roster, slate, scope, length, events.item[event])
        for lag in range(recents if model.repeats else 0):
            offer(items, slate, slate.recent[lag], True)
    else:
        for row in asks.candidates[asks.candidate_start[event] : asks.candidate_start[event + 1]]:
            if row != ABSENT and items.born[row] and roster.scope[row] == scope:
                offer(items, slate, row, True)
    followed = user != ABSENT and offer_follows(model, slate, user, admit)
    offer_neighbours(items, roster, slate, recents, admit)
    if admit:
        fill_from_shelf(items, model.shelves, roster, slate, scope, length)
    situation = RETURNING if recents or followed else STRANGER
    if recents and events.ts_us[event] - model.users.last_us[user] < _SESSION_GAP_US:
        situation = IN_SESSION if model.histories.length[user] > _SHORT_HISTORY else STARTING
    find_tastes(model.users, items, slate, user, recents)
    describe(items, model.scopes, slate, scope, recents)
    score(model.scopes, slate, scope, situation)
    return situation


@helper
def _activity(model: Model, user: int, ts_us: int) -> float:
    elapsed_us = max(ts_us - model.users.last_us[user], 0)
    return float(model.users.activity[user] * 0.5 ** (elapsed_us / _ACTIVITY_HALF_LIFE_US) + 1)


@helper
def _influence(activity: float) -> float:
    """Falls so fast that a burst of any size teaches no more than 1.5 times the usual limit."""
    return min(1.0, _USUAL_ACTIVITY / activity) ** 3


@helper
def _learn(model: Model, slate: Slate, events: Interactions, event: int, place: int) -> None:
    items, scopes, roster = model.items, model.scopes, model.item_roster
    kind, scope, user = events.kind[event], events.scope[event], events.user[event]
    item, target = events.item[event], events.target[event]
    if kind in (FOLLOW, UNFOLLOW):
        if target not in (ABSENT, user):
            start, length = model.follows.start[user], model.follows.length[user]
            edges = model.follows.pool[start : start + min(length + (kind == FOLLOW), model.max_follows)]
            handle = model.user_roster.handle[target]
            model.follows.length[user] = set_edge(edges, length, model.user_roster, handle, kind == FOLLOW)
        return
    if item == ABSENT:
        return
    for row in (item, target if kind == LINK else ABSENT):
        if row != ABSENT and kind != UNLINK:
            introduce(items, scopes, model.shelves, roster, scope, row)
    if kind == TOUCH:
        _learn_touch(model, slate, events, event, place)
    elif kind not in (LINK, UNLINK):
        set_withdrawn(items, scopes, model.shelves, roster, item, kind == WITHDRAW)
    elif target not in (ABSENT, item):
        set_edge(items.links[item], items.links.shape[1], roster, roster.handle[target], kind == LINK)


@helper
def _learn_touch(model: Model, slate: Slate, events: Interactions, event: int, place: int) -> None:
    users, items, scopes, roster = model.users, model.items, model.scopes, model.item_roster
    scope, user, item, ts_us = events.scope[event], events.user[event], events.item[event], events.ts_us[event]
    weight = max(min(events.weight[event], _MAX_WEIGHT), _MIN_WEIGHT if events.weight[event] > 0 else -_MAX_WEIGHT)
    recents = find_recent(model.histories, roster, slate, user)
    taught = weight
    if weight > 0:
        users.activity[user], users.last_us[user] = _activity(model, user, ts_us), ts_us
        if place >= 0:
            # A purchase after a view teaches the difference; the same action again teaches little.
            before = max(model.histories.pool[model.histories.start[user] + place]["weight"], 0.0)
            taught, weight = max(weight - before, _REPEAT_SHARE * weight), max(weight, before)
        taught *= _influence(users.activity[user])
        scopes.now_us[scope] = ts_us
        scopes.touches[scope] += 1
        count_touch(items, scopes, roster, scope, item, taught)
        pair_with_recent(items, roster, slate, recents, item, taught)
        set_edge(items.fans[item], items.fans.shape[1], model.user_roster, model.user_roster.handle[user], True)
    if weight != 0:
        clear_marks(slate)
        bar_history(model.histories, roster, slate, user, False)
        find_tastes(users, items, slate, user, recents)
        learn_factors(users, items, scopes, roster, slate, user, item, taught)
    remember(model.histories, model.max_history, user, place, roster.handle[item], weight)
