import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest

from learners.recommend.catalog import (
    FOLLOW,
    LINK,
    REQUEST,
    RESTORE,
    TOUCH,
    UNFOLLOW,
    UNLINK,
    WITHDRAW,
    Catalog,
    Interactions,
)
from learners.recommend.ranking import Asks, Ranker, RankingSettings, layout, neighbours
from state.table import ABSENT


class Event(NamedTuple):
    user: str | None = None
    item: str | None = None
    kind: int = TOUCH
    target: str | None = None
    weight: float = 1.0
    scope: str = ""
    second: float = 1e6
    length: int = 10
    exclude: tuple = ()
    candidates: tuple | None = None


class Answer(NamedTuple):
    items: list
    scores: list
    because: list
    fallback: bool
    rank: int
    trending_rank: int


class Shop:
    """Drives a ranker by names. As in the service, a batch is admitted whole, and requests admit nothing."""

    def __init__(self, **settings):
        self.catalog = Catalog(200_000, 200_000, 4)
        self.ranker = Ranker(self.catalog, RankingSettings(**settings))
        self.users, self.items = self.catalog.users.table, self.catalog.items.table

    def send(self, events):
        catalog, taught = self.catalog, [event for event in events if event.kind != REQUEST]
        scopes = catalog.scopes.admit([event.scope for event in taught])
        for members, field, edges in (
            (catalog.users, "user", (FOLLOW, UNFOLLOW)),
            (catalog.items, "item", (LINK, UNLINK)),
        ):
            named = [
                (f"{event.scope}{name}", scope)
                for event, scope in zip(taught, scopes, strict=True)
                for name in (getattr(event, field), event.target if event.kind in edges else None)
                if name
            ]
            members.admit([key for key, _ in named], np.array([scope for _, scope in named], np.int64))

        def ragged(field):
            keys = [[event.scope + name for name in getattr(event, field) or ()] for event in events]
            return np.cumsum([0, *map(len, keys)]), self.items.find([key for some in keys for key in some])

        targets = [
            (self.users if e.kind in (FOLLOW, UNFOLLOW) else self.items).rows.get(f"{e.scope}{e.target}", ABSENT)
            for e in events
        ]
        out = self.ranker.run(
            Interactions(
                np.array([event.kind for event in events]),
                catalog.scopes.find([event.scope for event in events]),
                self.users.find([f"{event.scope}{event.user}" for event in events]),
                self.items.find([f"{event.scope}{event.item}" for event in events]),
                np.array(targets),
                np.array([event.weight for event in events], float),
                np.full(len(events), np.nan),
                np.array([int(event.second * 1e6) for event in events]),
            ),
            Asks(
                np.array([event.length for event in events]),
                *ragged("exclude"),
                *ragged("candidates"),
                np.array([event.candidates is not None for event in events]),
            ),
        )
        return [
            Answer(self.names(items[:count]), scores[:count].tolist(), self.names(because[:count]), *rest)
            for items, count, scores, because, *rest in zip(*out, strict=True)
        ]

    def ask(self, user, **fields):
        return self.send([Event(user, kind=REQUEST, **fields)])[0]

    def names(self, rows):
        return [None if row == ABSENT else self.items.keys[row] for row in rows]

    def stored(self):
        return {
            (name, field): bytes(column.take(np.arange(len(table.keys))))
            for name, table in self.catalog.tables.items()
            for field, column in table.columns.items()
        }

    def copy_changes_to(self, other):
        for name, table in self.catalog.tables.items():
            rows, copy = np.flatnonzero(table.changed), other.catalog.tables[name]
            copy.reach(len(table.keys))
            for field, column in table.columns.items():
                copy.columns[field].put(rows, column.take(rows))
            copy.restore(list(table.keys), table.uses, table.evictions)
            table.changed[:] = False


def two_groups(size=4000):
    random = np.random.default_rng(0)
    chances = 1 / np.arange(3, 43)
    users, items = random.integers(0, 400, size), random.choice(40, size, p=chances / chances.sum())
    return [
        Event(f"u{user}", f"{'ab'[user % 2]}{item}", second=at * 200)
        for at, (user, item) in enumerate(zip(users, items, strict=True))
    ]


def everything(seed, scope="", size=1500):
    random = np.random.default_rng(seed)
    events = []
    for at in range(size):
        kind = random.choice(8, p=[0.7, 0.12, 0.04, 0.02, 0.04, 0.02, 0.03, 0.03])
        user, friend = (f"u{number}" for number in random.integers(0, 5 + at // 40, 2))
        item, other, *some = (f"i{number}" for number in random.integers(0, 20 + at // 10, 12))
        event = Event(user, item, kind, None, random.choice([1, 1, 1, 5, 0, -1]), scope, at * 100)
        if kind == REQUEST:
            event = event._replace(item=None, exclude=tuple(some[:4]), candidates=tuple(some[2:]) if at % 2 else None)
        elif kind in (FOLLOW, UNFOLLOW):
            event = event._replace(item=None, target=friend)
        elif kind != TOUCH:
            event = event._replace(user=None, target=other if kind in (LINK, UNLINK) else None)
        events.append(event)
    return events


@pytest.fixture
def shop():
    shop = Shop()
    shop.send(two_groups())
    return shop


def test_a_new_user_gets_a_fallback_and_then_their_group(shop):
    first = shop.ask("new")
    assert first.fallback
    assert len(first.items) == 10
    later = shop.send([Event("new", "b7"), Event("new", "b12")])[-1]
    assert not later.fallback
    assert sum(item.startswith("b") for item in later.items) >= 9
    assert later.because[0] in ("b7", "b12")
    assert later.scores == sorted(later.scores, reverse=True)


def test_withdrawn_bought_and_excluded_items_return_by_no_route(shop):
    top = shop.send([Event("me", "a5")])[0].items[:3]
    shop.send([Event(None, top[0], WITHDRAW), Event("me", top[1]), Event("me", kind=FOLLOW, target="friend")])
    shop.send([Event("friend", item) for item in top] + [Event(None, top[1], LINK, item) for item in top])
    items = shop.ask("me", exclude=(top[2],)).items
    assert len(items) == 10
    assert not set(items) & set(top)
    assert shop.ask("me", exclude=(top[2],), candidates=(*top, "b1", "b1", "unknown")).items == ["b1"]
    assert top[0] not in shop.names(shop.ranker.similar_items(shop.items.rows["a5"], 100)[0])
    assert top[0] not in shop.ask(None, length=100).items
    shop.send([Event(None, top[0], RESTORE)])
    assert top[0] in shop.ask("me").items


@pytest.mark.parametrize("repeats", [False, True])
def test_lists_hold_only_allowed_items_and_are_as_full_as_can_be(repeats):
    events = [event._replace(length=200 if at % 3 else 10) for at, event in enumerate(everything(1))]
    known, withdrawn, seen = set(), set(), defaultdict(dict)
    for event, answer in zip(events, Shop(repeats=repeats).send(events), strict=True):
        if event.kind in (TOUCH, LINK, WITHDRAW, RESTORE):
            known |= {event.item, event.target} - {None}
        if event.kind in (WITHDRAW, RESTORE):
            (withdrawn.add if event.kind == WITHDRAW else withdrawn.discard)(event.item)
        mine = seen[event.user]
        assert (answer.rank >= 0) == (event.kind == TOUCH and event.weight > 0 and (repeats or event.item not in mine))
        if event.kind == TOUCH:
            mine[event.item] = event.weight or mine.get(event.item, 0)
        allowed = known - withdrawn - set(event.exclude) - {item for item in mine if not repeats or mine[item] < 0}
        allowed &= set(event.candidates or known)
        assert set(answer.items) <= allowed
        assert len(set(answer.items)) == len(answer.items) == min(event.length, len(allowed))
        assert np.isfinite(answer.scores).all()


def test_a_user_who_has_seen_every_leader_still_gets_a_full_list():
    shop = Shop()
    shop.send([Event("early", f"i{item}", weight=0) for item in range(1010)])
    answer = shop.send([Event("me", f"i{item}") for item in range(10, 1010)])[-1]
    assert set(answer.items) == {f"i{item}" for item in range(10)}


def test_a_bot_barely_changes_other_lists(shop):
    shop.send([Event(f"v{item}", f"i{item}", weight=0, length=0) for item in range(100_000)])
    users = [f"u{user}" for user in range(50)]
    before = [shop.ask(user).items for user in users]
    touched = np.random.default_rng(0).permutation(shop.items.keys[:50_000])
    shop.send([Event("bot", item, second=1e6 + at / 100, length=0) for at, item in enumerate(touched)])
    after = [shop.ask(user, second=1e6 + 500).items for user in users]
    assert np.mean([len(set(old) & set(new)) for old, new in zip(before, after, strict=True)]) >= 8.5
    assert len(shop.ranker.history(shop.users.rows["bot"])) == shop.ranker.settings.max_history


def test_requests_change_no_byte_and_no_other_answer():
    events, plain, busy = everything(2, size=1000), Shop(), Shop()
    mixed = []
    for event in events:
        extra = event._replace(kind=REQUEST, item=None, target=None, second=4e9, exclude=("unknown",))
        mixed += [event, *(extra._replace(user=user, length=50) for user in ("u1", None, *"abcdefgh"))]
    assert busy.send(mixed)[::11] == plain.send(events)
    assert busy.stored() == plain.stored()
    assert plain.ask(None, scope="unknown").items == []


def test_a_rank_is_the_place_in_the_list_just_before():
    events = [each for event in two_groups(1500) for each in (event._replace(kind=REQUEST, item=None), event)]
    answers = Shop().send(events)
    for event, asked, touched in zip(events[1::2], answers[::2], answers[1::2], strict=True):
        place = asked.items.index(event.item) + 1 if event.item in asked.items else 0
        assert max(touched.rank, 0) == place
    assert sum(answer.rank > 0 for answer in answers) > 1.2 * sum(answer.trending_rank > 0 for answer in answers)


def test_follows_bring_in_a_friends_items(shop):
    shop.send([Event("friend", "rare"), Event("me", kind=FOLLOW, target="friend")])
    assert "rare" in shop.ask("me").items
    assert not shop.ask("me").fallback
    assert shop.send([Event("me", kind=UNFOLLOW, target="friend")])[0].fallback


@pytest.mark.parametrize("copying", [True, False])
def test_the_blend_learns_whether_follows_matter(copying):
    random, shop = np.random.default_rng(0), Shop()
    shop.send([Event(f"fan{fan}", kind=FOLLOW, target=f"star{fan}") for fan in range(50)])
    events = []
    for at in range(40):
        picks = random.integers(0, 2000, (2, 50))
        for who, items in (("star", picks[0]), ("fan", picks[0 if copying else 1])):
            events += [Event(f"{who}{n}", f"i{item}", second=at * 9000) for n, item in enumerate(items)]
    ranks = [answer.rank for answer in shop.send(events)[-50:]]
    assert (ranks.count(1) >= 45) == copying
    assert (shop.ranker.weights(0)["follows"] > 7) == copying


def test_a_link_works_at_once_and_one_way(shop):
    shop.send([Event(None, "a0", LINK, "fresh")])
    answer = shop.send([Event("me", "a0")])[0]
    assert (answer.items[0], answer.because[0]) == ("fresh", "a0")
    shop.send([Event(None, "a0", UNLINK, "fresh")])
    assert "fresh" not in shop.ask("me").items


def test_scopes_are_independent():
    north, south = everything(3, "north"), everything(4, "south")
    mixed = [event for pair in zip(south, north, strict=True) for event in pair]
    assert Shop().send(mixed)[1::2] == Shop().send(north)


@pytest.mark.parametrize("batch", [1, 7, 400])
def test_batches_and_a_restore_from_changed_rows_change_nothing(batch):
    settings = {"max_history": 20, "max_neighbours": 8, "max_follows": 2, "max_links": 1}
    events, whole, live, saved = everything(5, size=1200), Shop(**settings), Shop(**settings), Shop(**settings)
    answers = []
    for start in range(0, 800, batch):
        answers += live.send(events[start : min(start + batch, 800)])
        live.copy_changes_to(saved)
    assert answers + saved.send(events[800:]) == whole.send(events)
    assert saved.stored() == whole.stored()


def test_an_evicted_item_leaves_nothing_to_its_rows_next_owner(shop):
    gone = shop.ask("u0").items
    shop.items.evict(shop.items.find(gone))
    shop.send([Event("other", f"i{item}", scope="elsewhere") for item in range(10)])
    items = shop.ask("u0", length=100).items
    assert len(items) == 70 - len(shop.ranker.history(shop.users.rows["u0"]))
    assert all(item[0] in "ab" and item not in gone for item in items)


def test_look_ups_recover_the_groups(shop):
    rows, _ = shop.ranker.similar_items(shop.items.rows["a3"], 10)
    assert [name[0] for name in shop.names(rows)] == ["a"] * 10
    rows, _ = shop.ranker.similar_users(shop.users.rows["u1"], 10)
    assert [int(shop.users.keys[row][1:]) % 2 for row in rows] == [1] * 10
    factors = shop.ranker.item_factors(shop.items.find([f"{group}{item}" for group in "ab" for item in range(40)]))
    side = np.linalg.svd(factors - factors.mean(axis=0))[0][:, 0] > 0
    assert abs(side[:40].mean() - side[40:].mean()) > 0.95


def first_touches(events):
    return list({(event.user, event.item): event for event in reversed(events)}.values())[::-1]


def test_trending_matches_decayed_counts():
    events, shop = first_touches(two_groups(1000)), Shop()
    shop.send(events)
    for speed, half_life in enumerate(layout.HALF_LIVES_S.values()):
        counts = defaultdict(float)
        for event in events:
            counts[event.item] += 0.5 ** ((events[-1].second - event.second) / half_life)
        leaders = shop.catalog.scopes.columns["ranking.leaders"].array[0, speed, :10] % (1 << 26)
        levels = shop.items.columns["ranking.level"].array[leaders, speed]
        expected = sorted(counts.values(), reverse=True)[:10]
        assert np.exp(levels - events[-1].second * math.log(2) / half_life) == pytest.approx(expected)
        assert [counts[name] for name in shop.names(leaders)] == pytest.approx(expected)


def test_co_occurrence_matches_a_dense_table():
    events, shop = first_touches(two_groups()), Shop()
    shop.send(events)
    table, histories = np.zeros((80, layout.COUNTS, 80)), defaultdict(list)
    for event in events:
        row, history = shop.items.rows[event.item], histories[event.user]
        for lag, earlier in enumerate(history[::-1][: neighbours.WINDOW]):
            gain = neighbours.LAG_DECAY**lag
            table[[earlier, row]] *= np.exp(-gain / neighbours.MEMORY)[:, None]
            table[earlier, [layout.AFTER, layout.LATELY] + [layout.NEXT] * (lag == 0), row] += gain
            table[row, [layout.BEFORE, layout.LATELY], earlier] += gain
        history.append(row)
    for row in range(80):
        handles, counts = (shop.items.columns[f"ranking.{name}"].array[row] for name in ("neighbours", "counts"))
        kept = np.zeros_like(table[row])
        kept[:, handles[handles != 0] % (1 << 26)] = counts[:, handles != 0]
        np.testing.assert_allclose(kept, table[row], rtol=1e-3, atol=1e-9)
