"""Measure driftline and its peers in one run, on one broker."""

import argparse
import os
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TypeVar

from benchmarks import measure
from benchmarks.contender import ROOT, TrialFailed
from benchmarks.job import Command, FileTrial, ServiceTrial
from benchmarks.jobs import JOBS
from benchmarks.results import MEDIAN_DELAY, P99_DELAY, REPLAY, THROUGHPUT, Measure, Results
from benchmarks.topics import warm_broker
from deploy.stack import Kafka, Redis

MEASURES = ["throughput", "delay", "replay"]
THROUGHPUT_COMMIT_S = 1.0
WARM_UP_FILE_EVENTS = 5000

Trial = TypeVar("Trial")


class Run:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.job = JOBS[options.job]
        self.results = Results()
        self.failed = False

    def throughput(self, kafka: Kafka, redis: Redis) -> None:
        messages = self.job.messages(self.options.events)
        for name, command in self._turns(self.job.services):
            trial = self._service_trial(kafka, redis, THROUGHPUT_COMMIT_S)
            with self._reporting_failure(name):
                self._record(THROUGHPUT, name, measure.throughput(trial, command(trial), messages))

    def delay(self, kafka: Kafka, redis: Redis) -> None:
        messages = self.job.messages(measure.messages_for_delay(self.options.rate, self.options.seconds))
        for name, command in self._turns(self.job.services):
            trial = self._service_trial(kafka, redis, self.options.commit_ms / 1000)
            with self._reporting_failure(name):
                median, p99 = measure.delay(trial, command(trial), messages, self.options.rate)
                self._record(MEDIAN_DELAY, name, median)
                self._record(P99_DELAY, name, p99)

    def replay(self) -> None:
        small, large = self._file(WARM_UP_FILE_EVENTS), self._file(self.options.file_events)
        for name, command in self._turns(self.job.replays):
            warm_up, trial = FileTrial(small, self._new_folder()), FileTrial(large, self._new_folder())
            with self._reporting_failure(name):
                measure.replay(warm_up, command(warm_up), WARM_UP_FILE_EVENTS)
                self._record(REPLAY, name, measure.replay(trial, command(trial), self.options.file_events))

    def _turns(
        self, contenders: Mapping[str, Callable[[Trial], Command]]
    ) -> list[tuple[str, Callable[[Trial], Command]]]:
        """Contenders alternate, so a noisy minute doesn't fall on one of them alone."""
        wanted = self.options.contenders or contenders
        return [(name, command) for name, command in contenders.items() if name in wanted] * int(self.options.repeats)

    def _new_folder(self) -> Path:
        return Path(mkdtemp(prefix="trial", dir=self.folder))

    def _service_trial(self, kafka: Kafka, redis: Redis, commit_interval_s: float) -> ServiceTrial:
        folder = self._new_folder()
        peers_python = self.options.peers_python.absolute()
        return ServiceTrial(folder.name, folder, kafka.bootstrap, redis.url, peers_python, commit_interval_s)

    def _file(self, events: int) -> Path:
        path = self.folder / f"{events}.jsonl"
        path.write_bytes(b"".join(value + b"\n" for _, value in self.job.messages(events)))
        return path

    def _record(self, measured: Measure, name: str, figure: float) -> None:
        self.results.add(measured, name, figure)
        print(f"{measured.title}: {name} {figure:,.{measured.decimals}f}", file=sys.stderr)

    @contextmanager
    def _reporting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except (TrialFailed, FileNotFoundError) as error:
            self.failed = True
            print(f"FAILED {name}: {error}", file=sys.stderr)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--job", choices=JOBS, default="forecast", help="the pipeline kind")
    add("--measures", nargs="+", choices=MEASURES, default=MEASURES, help="what to measure")
    add("--contenders", nargs="+", metavar="NAME", help="only these")
    add("--events", type=positive, default=300_000, help="size of the backlog")
    add("--rate", type=positive, default=1000, help="events a second while delay is measured")
    add("--seconds", type=positive, default=10, help="how long delay is measured")
    add("--commit-ms", type=positive, default=10, help="Quix's commit interval while delay is measured")
    add("--file-events", type=positive, default=1_000_000, help="size of the replayed file")
    add("--repeats", type=positive, default=1, help="turns for each contender")
    add("--peers-python", type=Path, default=ROOT / ".venv/peers/bin/python", help="a Python with Quix Streams")
    options = parser.parse_args()
    known = {*JOBS[options.job].services, *JOBS[options.job].replays}
    if unknown := set(options.contenders or ()) - known:
        parser.error(f"unknown contender {', '.join(sorted(unknown))}; choose from {', '.join(sorted(known))}")
    return options


def main() -> None:
    options = parse_options()
    with TemporaryDirectory(prefix="driftline-bench-") as scratch:
        run = Run(options, Path(scratch))
        if {"throughput", "delay"} & set(options.measures):
            with Kafka(run.folder / "kafka") as kafka, Redis(run.folder / "redis") as redis:
                warm_broker(kafka.bootstrap)
                if "throughput" in options.measures:
                    run.throughput(kafka, redis)
                if "delay" in options.measures:
                    run.delay(kafka, redis)
        if "replay" in options.measures:
            run.replay()
    print(f"{options.job} on {os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print(run.results.table())
    if queued := run.results.queued():
        print(f"\nEvents queued up for {', '.join(queued)}: that delay shows overload. Try a lower --rate.")
    sys.exit(1 if run.failed else 0)


if __name__ == "__main__":
    main()
