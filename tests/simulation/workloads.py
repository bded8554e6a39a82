"""What the simulation feeds to the service. A new pipeline kind needs one more entry in WORKLOADS."""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import NamedTuple

from stream.config import parse_config
from stream.kafka.placement import partition_of
from tests.simulation.world import EPOCH_S

SYMBOLS = ("AAA", "BBB", "CCC", "DDD")
SMALL_FORECAST = {
    "kind": "forecast",
    "topic": "ticks",
    "horizon": 2,
    "models": ["ridge"],
    "ready_after": 2,
    "report_every": 3,
    "max_pending": 8,
    "duplicate_window": 8,
}
_BAD = (b"", b"\xff\xfe", b'{"ts": 18', b'{"symbol": "AAA"}', b'{"ts": 1800000000, "symbol": "AAA", "price": -1}')


class Workload(NamedTuple):
    name: str
    settings: dict
    events: Callable[[Random, Callable[[], float]], Iterator[tuple[str, str | None, bytes]]]
    """Given a generator and a clock, an endless series of (topic, record key, value). The first is well-formed."""
    keys: tuple[str, ...]
    """What an erasure may name."""


def config_of(settings, **redis):
    sections = {"kafka": {"snapshot_every_s": 8, "batch_records": 20}, "redis": {"checkpoint_every_s": 4} | redis}
    return parse_config(sections | {"pipelines": {"p": settings}})


def place(event, partitions, random):
    topic, key, value = event
    key = key and key.encode()
    return topic, partition_of(key, partitions) if key else random.randrange(partitions), key, value


def ticks(random, clock, topics=("ticks",), keyed=True, most=1):
    def tick(serial):
        ts = EPOCH_S + clock() + serial / 1000 + random.choices([0, -30, 86_400], [40, 1, 1])[0]
        price = round(100 + random.gauss(0, 0.1), 3)
        return {"ts": ts, "symbol": random.choice(SYMBOLS), "price": price, "id": serial - (random.random() < 0.1)}

    for serial in range(0, 10**9, most):
        events = [tick(serial + index) for index in range(random.randint(1, most))]
        key = events[0]["symbol"] if keyed else None
        if len(events) > 1 and random.random() < 0.2:
            events.insert(1, {"symbol": 7})
        value = json.dumps(events if most > 1 else events[0]).encode()
        yield random.choice(topics), key, random.choice(_BAD) if serial and random.random() < 0.08 else value


def visits(random, clock, scopes=("a",)):
    for serial in range(10**9):
        action = random.choices(["view", "request", "follow", "withdraw", "similar_items"], [12, 2, 1, 1, 1])[0]
        event = {"ts": EPOCH_S + clock(), "user": random.choice(SYMBOLS), "item": random.randrange(8), "action": action}
        event |= {"target": random.choice(SYMBOLS), "rating": random.randint(1, 5), "shop": random.choice(scopes)}
        yield (
            "visits",
            event["user"],
            random.choice(_BAD) if serial and random.random() < 0.08 else json.dumps(event).encode(),
        )


SMALL_RECOMMEND = {
    "kind": "recommend",
    "topic": "visits",
    "max_users": 3,
    "max_items": 6,
    "report_every": 5,
    "clusters": 2,
}

os.environ.setdefault("DRIFTLINE_PICKLE_KEY", "only for the simulation")
PLUGIN = {"kind": "river", "model": "linear_model.PARegressor", "params": {"eps": 0.0}}


def orders(random, clock):
    """Labels on a topic of their own or among the rows: late, early, twice or never."""
    for serial in range(10**9):
        label = serial and random.random() < 0.5
        order = serial // 2 - label * random.randint(-1, 4)
        event = {"ts": EPOCH_S + clock(), "id": order, "shop": SYMBOLS[order % len(SYMBOLS)]}
        event |= {"y": random.randrange(3)} if label else {"x": random.random(), "colour": random.choice("rgb")}
        value = random.choice(_BAD) if serial and random.random() < 0.08 else json.dumps(event).encode()
        yield "labels" if label and random.random() < 0.8 else "orders", str(order), value


SMALL_SUPERVISED = {
    "kind": "supervised",
    "topic": "orders",
    "label_topic": "labels",
    "task": "regression",
    "label": "y",
    "features": ["x", "colour"],
    "models": ["ridge", "mean"],
    "buckets": 16,
    "max_pending": 8,
    "label_timeout": "5s",
    "default_label": 0,
    "report_every": 3,
}
_PER_SHOP = {"task": "classification", "max_classes": 3, "key": "shop", "labels_carry_key": True, "max_keys": 3}

SMALL_RISK = {"kind": "risk", "topic": "ticks", "bar": "2s", "lateness": "2s", "min_bars": 2, "duplicate_window": 8}

WORKLOADS = [
    Workload("late labels", SMALL_SUPERVISED, orders, ("3", "model")),
    Workload("late labels by key", SMALL_SUPERVISED | _PER_SHOP, orders, SYMBOLS),
    Workload("a River plug-in", SMALL_FORECAST | {"models": ["ridge", PLUGIN]}, ticks, SYMBOLS),
    Workload("recommendations", SMALL_RECOMMEND, visits, SYMBOLS),
    Workload("scopes", SMALL_RECOMMEND | {"scope": "shop"}, partial(visits, scopes=("a", "b", "c")), SYMBOLS),
    Workload("risk", SMALL_RISK, ticks, SYMBOLS),
    Workload("keyed ticks", SMALL_FORECAST, ticks, SYMBOLS),
    Workload("evictions", SMALL_FORECAST | {"max_keys": 2, "horizon": [1, "2s"]}, ticks, SYMBOLS),
    Workload("unkeyed ticks", SMALL_FORECAST, partial(ticks, keyed=False), SYMBOLS),
    Workload("arrays", SMALL_FORECAST, partial(ticks, keyed=False, most=3), SYMBOLS),
    Workload(
        "bars from two topics",
        SMALL_FORECAST | {"topic": ["ticks", "more"], "bar": "2s", "horizon": 1},
        partial(ticks, topics=("ticks", "more")),
        SYMBOLS,
    ),
]
