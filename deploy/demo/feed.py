"""Sends simulated events for the pipelines of config.toml, stamped with the present, until it is stopped."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import count, cycle, islice
from typing import Any

import msgspec
import numpy as np

from stream.config import Config, load_config
from stream.demo import SimulatedMarket, SimulatedShop
from stream.kafka import tools
from stream.kafka.client import connect
from stream.records import Records

Events = Iterator[dict[str, Any]]
_PARTITIONS = 2
_STEP_S = 0.2
_SYMBOLS = tuple(f"SIM-{letter}" for letter in "ABCDEFGH")


def quotes() -> Events:
    """One calm market after another, each going on from the prices at which the last one ended."""
    mids: dict[str, float] = {}
    for seed in count():
        shifts: dict[str, float] = {}
        for quote in map(msgspec.json.decode, SimulatedMarket(seed, _SYMBOLS, steps=2000, change_at=2000).lines()):
            symbol, mid = quote["symbol"], (quote["bid"] + quote["ask"]) / 2
            shift = shifts.setdefault(symbol, mids.get(symbol, mid) - mid)
            mids[symbol] = mid + shift
            yield quote | {side: round(quote[side] + shift, 4) for side in ("bid", "ask")}


def views() -> Events:
    return map(msgspec.json.decode, cycle(SimulatedShop().lines()))


def orders() -> Events:
    random = np.random.default_rng(1)
    while True:
        distance, parcels = random.uniform(1, 20), int(random.integers(1, 6))
        yield {"distance_km": distance, "parcels": parcels, "minutes": random.normal(8 + 2.5 * distance + parcels, 2)}


def _batches(events: Events) -> Iterator[Records]:
    while True:
        now = {"ts": time.time_ns() // 1_000_000}
        yield Records.of([msgspec.json.encode(event | now) for event in islice(events, len(_SYMBOLS))])


def send_for_ever(config: Config) -> None:
    sources = {"prices": quotes(), "shop": views(), "deliveries": orders()}
    with closing(connect(config.kafka)) as client:
        feeds = [tools.feed(client, config.pipeline(name), _batches(sources[name]), _PARTITIONS) for name in sources]
        for _ in zip(*feeds, strict=True):
            time.sleep(_STEP_S)


if __name__ == "__main__":
    send_for_ever(load_config(sys.argv[1]))
