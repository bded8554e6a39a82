"""What a job tells the harness: its events, and the command that starts each contender."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from deploy.stack import free_port

Message = tuple[bytes, bytes]  # Key and value.
Command = list[str | Path]
DRIFTLINE = "driftline"


@dataclass(frozen=True)
class ServiceTrial:
    """One contender's turn on the broker. Its name is its input topic, and is never used again."""

    name: str
    folder: Path
    bootstrap: str
    redis_url: str
    peers_python: Path
    commit_interval_s: float  # For contenders that commit on a timer.

    @property
    def output_topic(self) -> str:
        return f"{self.name}.predictions"


@dataclass(frozen=True)
class FileTrial:
    source: Path
    folder: Path

    @property
    def output(self) -> Path:
        return self.folder / "predictions.jsonl"


@dataclass(frozen=True)
class Job:
    """Each contender must answer every message with one output that has the same key, in order within a key."""

    messages: Callable[[int], list[Message]]
    services: Mapping[str, Callable[[ServiceTrial], Command]]
    replays: Mapping[str, Callable[[FileTrial], Command]]


def driftline_run(pipeline: str, trial: ServiceTrial) -> Command:
    """`pipeline` is the TOML of a pipeline's settings, less its topic. All else is left at its default."""
    servers = (
        f'[kafka]\nbootstrap = "{trial.bootstrap}"\n'
        f'[redis]\nurl = "{trial.redis_url}"\n'
        f"[metrics]\nport = {free_port()}\n"
    )
    return _driftline("run", trial.folder, servers + _section(trial.name, pipeline))


def driftline_replay(pipeline: str, trial: FileTrial) -> Command:
    return [*_driftline("replay", trial.folder, _section("bench", pipeline)), trial.source, "--out", trial.folder]


def _section(name: str, pipeline: str) -> str:
    return f'[pipelines.{name}]\ntopic = "{name}"\n{pipeline}\n'


def _driftline(action: str, folder: Path, config: str) -> Command:
    path = folder / "driftline.toml"
    path.write_text(config)
    return [Path(sys.executable).with_name("driftline"), action, path]
