"""What the measures share: the options, the servers, whose turn it is, and the results."""

import argparse
import gc
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import redis

from benchmarks.commands import Trial, driftline_replay
from benchmarks.contender import Contender, TrialFailed
from benchmarks.job import Job, Message, as_lines
from benchmarks.results import Results
from benchmarks.topics import Load, Topics, warm_broker
from deploy.stack import Kafka, Redis

BROKER_WARM_UP_S = 8


class Bench(ExitStack):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__()
        self.options = options
        self.results = Results(options.json)
        self.failed = False
        self._serial = count()
        self._compiled: set[str] = set()

    def scaled(self, events: int) -> int:
        return max(1, int(events * self.options.scale))

    def chosen(self, contenders: Iterable[str]) -> list[str]:
        return [name for name in contenders if name in (self.options.contenders or [name])]

    def turns(self, contenders: Iterable[str]) -> list[str]:
        """Contenders alternate, so a noisy minute doesn't fall on one of them alone."""
        return self.chosen(contenders) * int(self.options.repeats)

    @contextmanager
    def attempt(self, name: str) -> Iterator[Path]:
        """A folder for the while. A failure is reported, and the run goes on."""
        folder = Path(mkdtemp(prefix="driftline-bench-"))
        try:
            yield folder
        except (TrialFailed, FileNotFoundError) as error:
            self.failed = True
            print(f"FAILED {name}: {error}", file=sys.stderr, flush=True)
        finally:
            shutil.rmtree(folder)

    def compile(self, job: Job) -> None:
        """Fill numba's cache, so that no trial pays for it."""
        if job.kind not in self._compiled:
            self._compiled.add(job.kind)
            with self.attempt(f"compiling {job.kind}") as folder:
                (source := folder / "events.jsonl").write_bytes(as_lines(job.events(3000, 10)))
                with Contender(
                    [*driftline_replay(job.pipeline(10), source, folder), "--out", folder], folder
                ) as replay:
                    replay.finish()

    @cached_property
    def topics(self) -> Topics:
        kafka = self.enter_context(Kafka(self.enter_context(self.attempt("Kafka"))))
        self.callback(gc.collect)  # A client that outlives its broker complains.
        self.callback(vars(self).pop, "topics", None)
        topics = Topics(kafka.bootstrap)
        warm_broker(topics, BROKER_WARM_UP_S * min(1, self.options.scale))
        return topics

    @cached_property
    def redis_url(self) -> str:
        return self.enter_context(Redis(self.enter_context(self.attempt("Redis")))).url

    @cached_property
    def redis(self) -> redis.Redis:
        return redis.Redis.from_url(self.redis_url, socket_timeout=None)

    @contextmanager
    def topic(self, job: Job, messages: Iterable[Message]) -> Iterator[str]:
        name = f"input{next(self._serial):05}"
        self.topics.create(name, job.partitions)
        Load(self.topics.bootstrap, name).send(messages)
        try:
            yield name
        finally:
            self.topics.delete(name)

    @contextmanager
    def trial(self, contender: str, job: Job, pipeline: str, topic: str, commit_s: float = 1.0) -> Iterator[Trial]:
        """A turn on the servers, which leaves nothing on them."""
        self.compile(job)
        name, topics, python = f"trial{next(self._serial):05}", self.topics, self.options.peers_python.absolute()
        redis_url = self.redis_url
        with self.attempt(contender) as folder:
            trial = Trial(name, folder, job, pipeline, topic, topics.bootstrap, redis_url, python, commit_s)
            topics.create(trial.output_topic, job.partitions)
            yield trial
        topics.delete(name)
        self.redis.flushall()
