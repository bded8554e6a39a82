"""A list of ten after each view: of the retail set if DRIFTLINE_DATA names its folder, or else of a simulated shop."""

import os
import sys
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.job import DRIFTLINE, Command, FileTrial, Job, Message, ServiceTrial, driftline_replay, driftline_run
from benchmarks.quality.interactions import retail
from stream.demo import SimulatedShop

PIPELINE = 'kind = "recommend"'
PEER = ["-m", "benchmarks.peers.river_recommend"]


def views(count: int) -> list[Message]:
    if folder := os.environ.get("DRIFTLINE_DATA"):
        users, items, _, times = (column[:count].tolist() for column in retail(Path(folder)))
        events = [{"ts": ts, "user": str(u), "item": str(i)} for u, i, ts in zip(users, items, times, strict=True)]
    else:
        events = list(map(msgspec.json.decode, SimulatedShop(events=count, items_per_department=500).lines()))
    return [(event["user"].encode(), msgspec.json.encode(event)) for event in events]


def quix_in_memory(trial: ServiceTrial) -> Command:
    return [trial.peers_python, *PEER, trial.bootstrap, trial.name, trial.output_topic]


def river_loop(trial: FileTrial) -> Command:
    return [sys.executable, *PEER, trial.source, trial.output]


JOB = Job(
    messages=views,
    services={DRIFTLINE: partial(driftline_run, PIPELINE), "quix-in-memory": quix_in_memory},
    replays={DRIFTLINE: partial(driftline_replay, PIPELINE), "river-loop": river_loop},
)
