"""Kafka to Kafka at a steady rate: the delay, and what it costs."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from threading import Event

import numpy as np
import polars
from kafka.partitioner import murmur2

from benchmarks.bench import Bench
from benchmarks.commands import BARE, OURS, SERVICES, Trial
from benchmarks.contender import Contender
from benchmarks.job import Job, Message, bunches
from benchmarks.jobs import JOBS
from benchmarks.measures.backlog import backlog
from benchmarks.peers.quotes import HORIZON
from benchmarks.probes import checkpoints_written, metric
from benchmarks.rates import delays
from benchmarks.results import CPU, Figure
from benchmarks.topics import Load, Reader

MEDIAN_DELAY = Figure("ms median delay", 1, "lower")
P99_DELAY = Figure("ms p99 delay", 1, "lower")
CHECKPOINTS = Figure("checkpoints written", 0)
LOAD_CPU = Figure("cores for the load and reader", 2)
RATES, KEYS = (1000, 10_000), 10_000
CHECKPOINT_EVERY_S = 5
QUIX_COMMIT_S = 0.01
SIZING_RATE, SIZING_KEYS, SIZING_HISTORY = 1000, 1000, 50

Due = list[tuple[Message, float]]  # Each message, and its seconds from the start.


def schedule(messages: Sequence[Message], rate: int, partitions: int) -> Due:
    """One millisecond's events share a partition, so the broker gets 1,000 requests a second at any rate."""
    home = cache(lambda key: (murmur2(key) & 0x7FFFFFFF) % partitions)
    size = max(1, rate // 1000)
    ticks = bunches(polars.Series([home(key) for key, _ in messages]), size)
    return [(messages[place], tick * size / rate) for tick, places in enumerate(ticks) for place in places]


def _on_time(due: Due, start: float, stopped: Event) -> Iterator[Message]:
    for message, due_s in due:
        if (wait_s := start + due_s - time.perf_counter()) > 0:
            time.sleep(wait_s)
        if stopped.is_set():
            return
        yield message


def _delays_ms(load: Load, reader: Reader, due: Due, lead_in_s: float, count: Callable[[], int]) -> dict[Figure, float]:
    """From when an event was due until its committed output was read."""
    stopped, start, cpu_s = Event(), time.perf_counter() + 0.05, time.process_time()
    seen: list[tuple[bytes | None, float]] = []

    def counted_in_window() -> int:
        stopped.wait(start + lead_in_s - time.perf_counter())
        before = count()
        stopped.wait(start + due[-1][1] - time.perf_counter())
        return count() - before

    gc.disable()  # A pause of ours would count as the contender's delay.
    with ThreadPoolExecutor(2) as threads:
        sending, counting = threads.submit(load.send, _on_time(due, start, stopped)), threads.submit(counted_in_window)
        try:
            for batch in reader.read(len(due)):
                now = time.perf_counter() - start
                seen += [(output.key(), now) for output in batch]
        finally:
            stopped.set()
            gc.enable()
    sending.result()
    cores = (time.process_time() - cpu_s) / (time.perf_counter() - start)
    waits = delays(((key, due_s) for (key, _), due_s in due), seen)
    timed = [1000 * wait for wait, (_, due_s) in zip(waits, due, strict=True) if due_s >= lead_in_s]
    middle, p99 = np.percentile(timed, (50, 99))
    return {MEDIAN_DELAY: middle, P99_DELAY: p99, CHECKPOINTS: counting.result(), LOAD_CPU: cores}


def delay(bench: Bench) -> None:
    job, keys, window_s = JOBS["forecast"], bench.scaled(KEYS), bench.options.delay_seconds
    history = keys * (HORIZON + 5)
    messages = job.messages(history + sum(bench.options.rates) * (CHECKPOINT_EVERY_S + window_s), keys)
    for name in bench.turns([*OURS, *BARE, "quix-crash-safe"]):
        # Ours first learn enough to be handling labels, and then save that burst before the clock starts.
        sent, lead_in_s = (history, CHECKPOINT_EVERY_S) if name in OURS else (keys, 1)
        rates = [rate for rate in bench.options.rates if name != "quix-crash-safe" or rate <= RATES[0]]
        with (
            bench.topic(job, messages[:sent]) as topic,
            bench.trial(name, job, job.pipeline(keys), topic, QUIX_COMMIT_S) as trial,
            Contender(SERVICES[name](trial), trial.folder) as contender,
            closing(Reader(trial, contender)) as reader,
        ):
            load = Load(trial.bootstrap, topic, linger_ms=0)
            for _ in reader.read(sent):
                pass
            for rate in rates:
                count = rate * (lead_in_s + window_s)
                due, sent = schedule(messages[sent : sent + count], rate, job.partitions), sent + count
                figures = _delays_ms(load, reader, due, lead_in_s, lambda: checkpoints_written(bench.redis))
                case = f"forecast at {rate:,} a second, {keys:,} keys"
                bench.results.add(case, name, figures, contender.peak_mb())
                if name in OURS and not figures[CHECKPOINTS]:
                    raise contender.failure("wrote no checkpoint while it was timed; raise --delay-seconds")


def _steady_costs(bench: Bench, trial: Trial, contender: Contender, due: Due) -> dict[Figure, float]:
    """One checkpoint interval untimed, then two that are."""

    def totals() -> np.ndarray:
        info = bench.redis.info("stats")
        return np.array([contender.cpu_s(), info["total_net_input_bytes"], info["total_net_output_bytes"]])

    load, start, lead_in = Load(trial.bootstrap, trial.topic, linger_ms=0), time.perf_counter(), len(due) // 3
    load.send(_on_time(due[:lead_in], start, Event()))
    before = totals()
    load.send(_on_time(due[lead_in:], start, Event()))
    cpu_s, written, read = (totals() - before) / (len(due) - lead_in)
    return {
        CPU: 1e6 * cpu_s,
        Figure("state bytes/key", 0): sum(metric(trial, "checkpoint_bytes")) / SIZING_KEYS,
        Figure("Redis memory bytes/key", 0): bench.redis.info("memory")["used_memory_dataset"] / SIZING_KEYS,
        Figure("bytes/s to Redis", 0): written * SIZING_RATE,
        Figure("bytes/event to Redis", 0): written,
        Figure("bytes/event from Redis", 1): read,
    }


def sizing(bench: Bench, job: Job) -> None:
    backlog(bench, job, SIZING_KEYS, OURS)
    history = SIZING_KEYS * max(3, bench.scaled(SIZING_HISTORY))
    messages = job.messages(history + 3 * CHECKPOINT_EVERY_S * SIZING_RATE, SIZING_KEYS)
    due, answered = schedule(messages[history:], SIZING_RATE, job.partitions), history - job.open_per_key * SIZING_KEYS
    for name in bench.turns(OURS):
        with (
            bench.topic(job, messages[:history]) as topic,
            bench.trial(name, job, job.pipeline(SIZING_KEYS), topic) as trial,
            Contender(SERVICES[name](trial), trial.folder) as contender,
        ):
            contender.wait_until(lambda: sum(bench.topics.committed_ends(trial)) >= answered, "the history's end")
            case = f"{job.kind} at {SIZING_RATE:,} a second, {SIZING_KEYS:,} keys"
            bench.results.add(case, name, _steady_costs(bench, trial, contender, due), contender.peak_mb())
