import json
from collections import Counter
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from state.errors import UsageError
from stream.demo import SimulatedShop
from stream.records import Records
from stream.settings import Definition
from stream.task import Task

SHOP = SimulatedShop(events=12_000)
NOW = SHOP.time_s(SHOP.events)


def task_of(**settings):
    return Task(Definition.of("recommend", settings))


def send(task, *events):
    return task.process(Records.of([json.dumps({"ts": NOW} | event).encode() for event in events]))


def answer(task, **event):
    return msgspec.to_builtins(send(task, event).predictions[0])


def content(task):
    return [(chunk.keys, [bytes(column) for column in chunk.columns.values()]) for chunk in task.copy().added]


@pytest.fixture(scope="module")
def trained():
    task = task_of(clusters=6)
    outputs = task.process(Records.of(SHOP.lines()))
    return task.copy(), outputs


@pytest.fixture
def shop(trained):
    return Task.restore(trained[0].as_checkpoint())


def departments(items):
    return Counter(item.partition("-")[0] for item in items)


def test_a_new_user_gets_the_fallback_and_then_their_group(shop):
    first = answer(shop, user="new", action="request")
    assert (first["fallback"], len(first["items"])) == (True, 10)
    send(shop, {"user": "new", "item": "music-4"})
    later = answer(shop, user="new", item="music-9")
    assert not later["fallback"]
    assert departments(later["items"])["music"] >= 7
    assert {"music-4", "music-9"} & set(later["because"])


def test_withdrawn_seen_and_excluded_items_never_come_back(shop):
    gone = answer(shop, user="u1", action="request")["items"][:3]
    send(shop, {"action": "withdraw", "item": gone[0]}, {"user": "u1", "item": gone[1], "action": "buy"})
    ask = {"user": "u1", "action": "request", "exclude": [gone[2]]}
    assert len(set(answer(shop, **ask)["items"]) - set(gone)) == 10
    assert answer(shop, **ask, candidates=[*gone, "unheard of"])["items"] == ["unheard of"]
    for action in ("similar_items", "cluster"):
        assert gone[0] not in answer(shop, action=action, item=gone[2], count=100)["items"]
    assert gone[0] not in shop.pipeline.lookups(send(shop, {"user": "u2", "item": "toys-1"}))["fallback"]["all"].items


def test_lookups_find_the_planted_departments(shop):
    assert departments(answer(shop, action="similar_items", item="garden-2")["items"])["garden"] >= 8
    users = answer(shop, action="similar_users", user="u7")["users"]
    assert sum(int(user[1:]) % 6 == 1 for user in users) > len(users) / 2
    clusters = {name: answer(shop, action="cluster", item=f"{name}-1") for name in ("books", "music", "toys")}
    assert len({found["cluster"] for found in clusters.values()}) == 3
    assert all(departments(found["items"])[name] >= 8 for name, found in clusters.items())


def test_reports_show_the_blend_ahead_of_trending(trained):
    reports = [one for one in msgspec.to_builtins(trained[1].drift) if one["type"] == "report"]
    assert [report["events"] for report in reports] == list(range(1000, 12_001, 1000))
    assert reports[-1]["hit_rate"] > 1.5 * reports[-1]["trending_hit_rate"]
    assert reports[0]["cold_user_share"] > 0.5 > reports[-1]["cold_user_share"]
    assert 0 < reports[-1]["catalogue_coverage"] <= 1


def mixed_events(seed, count, actions):
    random = np.random.default_rng(seed)
    return [
        {"ts": NOW + 600 * n, "action": str(random.choice(actions)), "rating": int(random.integers(1, 6))}
        | {name: int(random.integers(40)) for name in ("user", "item", "target")}
        | {"shop": "ab"[random.integers(2)], "candidates": random.integers(40, size=5).tolist() if n % 3 else None}
        for n in range(count)
    ]


LEARNING = ["view"] * 12 + ["buy", "dislike", "follow", "unfollow", "link", "unlink", "withdraw", "restore"]
ASKING = ["request", "request", "similar_items", "similar_users", "cluster"]
SMALL = {"scope": "shop", "max_users": 48, "max_items": 48, "report_every": 50, "clusters": 3, "forget_after": "12h"}


@pytest.mark.parametrize("seed", range(4))
def test_batches_and_restores_change_no_byte(seed):
    events, whole, cut = mixed_events(seed, 600, LEARNING + ASKING), task_of(**SMALL), task_of(**SMALL)
    expected, parts = send(whole, *events), []
    for start, stop in pairwise([0, *sorted(np.random.default_rng(seed).choice(600, 150, replace=False)), 600]):
        parts.append(send(cut, *events[start:stop]))
        if stop % 5 == 0:
            cut = Task.restore(cut.copy().as_checkpoint())
    for stream in ("predictions", "drift"):
        lines = [msgspec.json.encode(one) for part in parts for one in getattr(part, stream)]
        assert lines == list(map(msgspec.json.encode, getattr(expected, stream)))
    assert content(cut) == content(whole)
    assert whole.pipeline.tables["users"].evictions


def test_requests_change_neither_the_model_nor_other_outputs():
    events, plain, asked = mixed_events(0, 500, LEARNING), task_of(**SMALL), task_of(**SMALL)
    wild = [{"action": "request", "user": f"x{n}", "ts": 4e9, "shop": f"s{n}", "rating": 1e14} for n in range(5000)]
    extra = wild + mixed_events(1, 5000, ASKING)
    expected = send(plain, *events).predictions
    outputs = send(asked, *(one for n, event in enumerate(events) for one in (*extra[n::500], event))).predictions
    assert msgspec.json.encode(outputs[20::21]) == msgspec.json.encode(expected)
    assert content(asked) == content(plain)


def test_scopes_are_independent():
    events = mixed_events(2, 800, LEARNING + ASKING)
    settings = {"scope": "shop", "report_every": 50, "clusters": 3}
    together = [one for one in send(task_of(**settings), *events).predictions if one.scope == "a"]
    alone = send(task_of(**settings), *(event for event in events if event["shop"] == "a")).predictions
    assert msgspec.json.encode(together) == msgspec.json.encode(alone)


def test_one_visit_users_level_off_in_memory_and_in_redis():
    task, latest, stored = task_of(max_users=500), {}, []
    for first in range(0, 8000, 400):
        outputs = send(task, *({"user": n, "item": n % 50} for n in range(first, first + 400)))
        latest = {key: one for key, one in (latest | task.pipeline.lookups(outputs)["latest"]).items() if one}
        stored.append(sum(chunk.size for chunk in task.changes().manifest.chunks))
    users = task.pipeline.tables["users"]
    assert latest.keys() == users.rows.keys()
    assert users.evictions == 8000 - len(users) >= 7500
    assert max(stored[10:]) < 1.2 * max(stored[:10])


def test_idle_users_are_forgotten_but_not_by_one_wrong_date():
    task = task_of(forget_after="10d")
    send(task, {"user": "old", "item": 1}, {"user": "wrong", "item": 1, "ts": NOW + 10**8}, {"user": "b", "item": 2})
    assert "old" in task.pipeline.tables["users"].rows
    send(task, *({"user": "b", "item": day, "ts": NOW + 86_400 * day} for day in range(1, 20)))
    assert list(task.pipeline.tables["users"].rows) == ["b"]


def test_erasing_a_user_removes_their_row_and_list(shop):
    assert "user u5" in shop.pipeline.explain("u5")
    assert shop.pipeline.lookups(shop.erase("u5"))["latest"] == {"u5": None}
    assert answer(shop, user="u5", action="request")["fallback"]
    with pytest.raises(KeyError):
        shop.pipeline.explain("u5")


def test_bad_events_and_settings_are_named():
    task = task_of(scope="shop", max_scopes=1)
    good = {"user": 1, "item": 1, "shop": "a"}
    bad = [{"item": None}, {"rating": "many"}, {"action": "follow"}, {"shop": None}, {"shop": "b"}, {"count": -1}]
    outputs = send(task, good, *(good | change for change in bad))
    reasons = ["missing_field", "bad_value", "missing_field", "bad_key", "too_many_scopes", "bad_value"]
    assert [rejection.reason for rejection in outputs.rejected] == reasons
    assert outputs.accepted == 1
    with pytest.raises(UsageError, match="built-in meaning"):
        task_of(actions={"Request": 2})
