"""The three measurements. They know nothing of what a job computes."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles
from threading import Event

from benchmarks.contender import Contender
from benchmarks.job import Command, FileTrial, Message, ServiceTrial
from benchmarks.rates import delays, steady_rate
from benchmarks.topics import Load, Reader, create_topics

# Before delay is timed, one burst is answered in full, and then some events at the measured pace.
WARM_UP_BURST = 5000
WARM_UP_S = 3


def throughput(trial: ServiceTrial, command: Command, messages: Sequence[Message]) -> float:
    """Events a second from a backlog, by the broker's clock."""
    create_topics(trial)
    Load(trial, linger_ms=20).send(messages)
    with Contender(command, trial.folder) as contender, Reader(trial, contender) as reader:
        reader.wait_for_offsets(len(messages))
        written_ms = [output.timestamp()[1] for output in reader.read(len(messages))]
        reader.check_finished()
    return steady_rate(written_ms)


def messages_for_delay(rate: int, seconds: int) -> int:
    return WARM_UP_BURST + (WARM_UP_S + seconds) * rate


def delay(trial: ServiceTrial, command: Command, messages: Sequence[Message], rate: int) -> tuple[float, float]:
    """Median and 99th percentile, in ms, from when an event was due until its committed output was read."""
    create_topics(trial)
    load = Load(trial, linger_ms=0)
    burst, timed = messages[:WARM_UP_BURST], messages[WARM_UP_BURST:]
    load.send(burst)
    with (
        Contender(command, trial.folder) as contender,
        Reader(trial, contender) as reader,
        ThreadPoolExecutor(1) as sender,
    ):
        list(reader.read(len(burst)))
        start = time.perf_counter() + 0.1
        due = [(key, start + index / rate) for index, (key, _) in enumerate(timed)]
        stopped = Event()
        sending = sender.submit(load.send, _paced(timed, due, stopped))
        try:
            seen = [(output.key(), time.perf_counter()) for output in reader.read(len(timed))]
        finally:
            stopped.set()
        sending.result()
        reader.check_finished()
    percentiles = quantiles(delays(due, seen)[WARM_UP_S * rate :], n=100)
    return percentiles[49] * 1000, percentiles[98] * 1000


def replay(trial: FileTrial, command: Command, events: int) -> float:
    """Events a second over the whole life of the process."""
    start = time.perf_counter()
    with Contender(command, trial.folder) as contender:
        status = contender.process.wait()
    seconds = time.perf_counter() - start
    if status:
        raise contender.failure(f"exited with status {status}")
    with trial.output.open("rb") as lines:
        outputs = sum(1 for _ in lines)
    trial.output.unlink()
    if outputs != events:
        raise contender.failure(f"gave {outputs:,} outputs for {events:,} events")
    return events / seconds


def _paced(messages: Sequence[Message], due: Sequence[tuple[bytes, float]], stopped: Event) -> Iterator[Message]:
    for message, (_, due_at) in zip(messages, due, strict=True):
        if stopped.wait(max(0.0, due_at - time.perf_counter())):
            return
        yield message
