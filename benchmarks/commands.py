"""The command that starts each contender."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.contender import Command
from benchmarks.job import Job
from deploy.stack import free_port

DRIFTLINE = Path(sys.executable).with_name("driftline")
CLIENTS = ("kafka-python", "confluent")
OURS = [f"driftline-{client}" for client in CLIENTS]
BARE = [f"bare-{client}" for client in CLIENTS]


@dataclass(frozen=True)
class Trial:
    """One contender's turn on the broker. Its name is its group, starts its topics' names, and is never used again."""

    name: str
    folder: Path
    job: Job
    pipeline: str
    topic: str
    bootstrap: str
    redis_url: str
    peers_python: Path
    commit_interval_s: float = 1.0
    """For contenders that commit on a timer."""
    metrics_port: int = field(default_factory=free_port)

    @property
    def output_topic(self) -> str:
        return f"{self.name}.predictions"

    @property
    def wiring(self) -> list[str]:
        return [self.bootstrap, self.name, self.topic, self.output_topic]


def driftline_run(client: str, trial: Trial) -> Command:
    config = trial.folder / "driftline.toml"
    config.write_text(
        f'[kafka]\nbootstrap = "{trial.bootstrap}"\nclient = "{client}"\n'
        f'[redis]\nurl = "{trial.redis_url}"\n'
        f"[metrics]\nport = {trial.metrics_port}\n"
        f'[pipelines.{trial.name}]\ntopic = "{trial.topic}"\n{trial.pipeline}'
    )
    return [DRIFTLINE, "run", config]


def quix_in_memory(trial: Trial) -> Command:
    interval = f"--commit-interval={trial.commit_interval_s}"
    return [trial.peers_python, "-m", "benchmarks.peers.quix", trial.job.peer, *trial.wiring, interval]


def quix_crash_safe(trial: Trial) -> Command:
    return [*quix_in_memory(trial), "--state", trial.folder / "state"]


def bare_loop(client: str, trial: Trial) -> Command:
    return [sys.executable, "-m", f"benchmarks.peers.bare_{client.replace('-', '_')}", *trial.wiring]


SERVICES: dict[str, Callable[[Trial], Command]] = {
    **{name: partial(driftline_run, client) for name, client in zip(OURS, CLIENTS, strict=True)},
    "quix-in-memory": quix_in_memory,
    "quix-crash-safe": quix_crash_safe,
    **{name: partial(bare_loop, client) for name, client in zip(BARE, CLIENTS, strict=True)},
}
CONTENDERS = [*SERVICES, "driftline", "driftline-arrays", "driftline-parquet", "river", "vowpal-wabbit", "replay"]


def driftline_replay(pipeline: str, source: Path | str, folder: Path) -> Command:
    config = folder / "driftline.toml"
    config.write_text(f"[pipelines.bench]\n{pipeline}")
    return [DRIFTLINE, "replay", config, source]


def river_loop(job: Job, source: Path, target: Path) -> Command:
    return [sys.executable, "-m", "benchmarks.peers.file_loop", job.peer, source, target]
