"""Kafka to Kafka, as fast as a contender can go."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from math import inf

import msgspec

from benchmarks.bench import Bench
from benchmarks.commands import OURS, SERVICES, Trial
from benchmarks.contender import STALL_S, Contender
from benchmarks.job import Job, Message, bunches
from benchmarks.jobs import JOBS
from benchmarks.measures.files import replay_rates
from benchmarks.probes import is_ready, metric
from benchmarks.rates import Commit, between, steady
from benchmarks.results import CPU, RATE, RATIO, Figure
from benchmarks.topics import Load, committed_outputs

FIRST_OUTPUT = Figure("s to the first output", 1)
SYMBOLS, PACK = 100, 100
PACKED_TICKS = 3_000_000
WORKERS, WORKERS_EVENTS, PRIMER = 4, 800_000, 4000
_LOOK_EVERY_S = 0.025
_SETTLED_S = 1.5  # Longer than the time between a worker's reports.

Sighting = tuple[float, float, tuple[int, ...]]  # The time, the contender's CPU time, and its outputs' ends.


def _watch(bench: Bench, trial: Trial, contender: Contender, outputs: int, seconds: float) -> list[Sighting]:
    """Note each commit, fetching nothing, until about `outputs` are in, or `seconds` after the first."""
    seen: list[Sighting] = []
    last, moved_at = (0,) * trial.job.partitions, time.perf_counter()
    while sum(last) < outputs and not (len(seen) > 2 and moved_at - seen[0][0] >= seconds):
        time.sleep(_LOOK_EVERY_S)
        ends, now, cpu_s = bench.topics.committed_ends(trial), time.perf_counter(), contender.cpu_s()
        if ends != last:
            seen.append((now, cpu_s, ends))
            last, moved_at = ends, now
        elif now - moved_at > STALL_S:
            raise contender.failure(f"stalled at about {sum(last):,} of {outputs:,} outputs")
    return seen


def _counted(trial: Trial, contender: Contender, seen: list[Sighting], sent: int, pack: int = 1) -> list[Commit]:
    """Read the outputs back, since offsets count commit markers too."""
    offsets: list[list[int]] = [[] for _ in range(trial.job.partitions)]
    for output in committed_outputs(trial):
        offsets[output.partition()].append(output.offset())
    if not 0 < (outputs := sum(map(len, offsets))) <= sent:
        raise contender.failure(f"gave {outputs:,} outputs for {sent:,} messages")
    if pack > 1 and len(msgspec.json.decode(output.value())) != pack:
        raise contender.failure(f"did not pack {pack} outputs in a message")
    return [Commit(at, cpu_s, pack * sum(map(bisect_left, offsets, ends))) for at, cpu_s, ends in seen]


def _drain(bench: Bench, case: str, name: str, trial: Trial, sent: int, unanswered: int = 0, pack: int = 1) -> None:
    with Contender(SERVICES[name](trial), trial.folder) as contender:
        seen = _watch(bench, trial, contender, sent - unanswered, bench.options.seconds)
    commits = _counted(trial, contender, seen, sent, pack)
    rate, cpu_us = steady(commits)
    figures = {RATE: rate, CPU: cpu_us, FIRST_OUTPUT: commits[0].seen_s - contender.started_at}
    bench.results.add(case, name, figures, contender.peak_mb())


def backlog(
    bench: Bench, job: Job = JOBS["forecast"], keys: int = SYMBOLS, names: Sequence[str] = (*SERVICES,)
) -> None:
    if not (turns := bench.turns(names)):
        return
    count = bench.scaled(max(job.size, job.peer_size, job.crowd_size or 0))
    with bench.topic(job, job.messages(count, keys)) as topic:
        for name in turns:
            with bench.trial(name, job, job.pipeline(keys), topic) as trial:
                _drain(bench, f"{job.kind} run, {keys:,} keys", name, trial, count, job.open_per_key * keys)


def packed_quotes(count: int) -> list[Message]:
    job = JOBS["forecast"]
    ticks = job.messages(count, SYMBOLS)
    packs = bunches(job.events(count, SYMBOLS)[job.key], PACK)
    return [(ticks[places[0]][0], b"[%b]" % b",".join([ticks[place][1] for place in places])) for places in packs]


def packed(bench: Bench) -> None:
    job, case = JOBS["forecast"], f"forecast run, {PACK} ticks a message"
    messages, pipeline = packed_quotes(bench.scaled(PACKED_TICKS)), job.pipeline(SYMBOLS)
    with bench.topic(job, messages) as topic, bench.attempt(case) as folder:
        files = {folder / f"{count}.jsonl": count * PACK for count in (10, len(messages))}
        for path, ticks in files.items():
            path.write_bytes(b"\n".join(value for _, value in messages[: ticks // PACK]))
        for name in bench.turns([*OURS, "replay"]):
            if name == "replay":
                with bench.attempt(name):
                    rates = replay_rates(bench, "driftline", job, SYMBOLS, files)
                    bench.results.add(case, name, {RATE: rates.steady}, rates.peak_mb)
            else:
                with bench.trial(name, job, f"{pipeline}pack_outputs = true\n", topic) as trial:
                    _drain(bench, case, name, trial, len(messages), pack=PACK)


def _shared(bench: Bench, name: str, trial: Trial, messages: list[Message], count: int) -> tuple[float, float, float]:
    """The backlog appears at once, when every worker has its partitions: events a second, CPU µs, and peak MB."""
    with Contender([*SERVICES[name](trial), "--workers", str(count)], trial.folder) as contender:
        load = Load(trial.bootstrap, trial.topic, held=True)
        load.send(messages[PRIMER:])
        for pause_s in (_SETTLED_S, 0):
            contender.wait_until(lambda: is_ready(trial), "it was ready")
            time.sleep(pause_s)
        start = (time.perf_counter(), contender.cpu_s(), bench.topics.committed_ends(trial))
        load.release()
        seen = [start, *_watch(bench, trial, contender, len(messages), inf)]
        contender.wait_until(lambda: sum(map(bool, metric(trial, "commits_total"))) == count, "all had committed")
    commits = _counted(trial, contender, seen, len(messages))
    return *between(commits[0], commits[-1]), contender.peak_mb()


def workers(bench: Bench) -> None:
    """With the quicker client, unless --contenders leaves it out."""
    job = JOBS["forecast"]
    messages = job.messages(PRIMER + bench.scaled(WORKERS_EVENTS), SYMBOLS)
    for name in bench.turns(bench.chosen(OURS)[-1:]):
        costs_us = []
        for count in (1, WORKERS):
            with (
                bench.topic(job, messages[:PRIMER]) as topic,
                bench.trial(name, job, job.pipeline(SYMBOLS), topic) as trial,
            ):
                rate, cpu_us, peak_mb = _shared(bench, name, trial, messages, count)
                bench.results.add(f"forecast run, --workers {count}", name, {CPU: cpu_us, RATE: rate}, peak_mb)
                costs_us.append(cpu_us)
        if len(costs_us) == 2:
            bench.results.add(f"CPU an event, {WORKERS} workers over 1", name, {RATIO: costs_us[1] / costs_us[0]})
