"""Quotes piped through one long-lived `driftline replay -`, whose CPU time and memory are read along the way."""

import fcntl
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Thread

import polars

from benchmarks.bench import Bench
from benchmarks.commands import driftline_replay
from benchmarks.contender import Contender, memory_mb
from benchmarks.job import as_lines
from benchmarks.jobs import JOBS
from benchmarks.results import CPU, RATIO, Figure

JOB = JOBS["forecast"]
FEW, MANY = 10, 100_000
HISTORY_PER_KEY, ROUND_EVENTS = 20, 300_000
MEMORY_EVENTS, MEMORY_KEYS, MEMORY_CHUNK, MEMORY_SAMPLES = 100_000_000, 1000, 1_000_000, 10
_PIPE_BYTES = 1 << 20


class Piped(Contender):
    def __init__(self, keys: int, folder: Path) -> None:
        super().__init__(driftline_replay(JOB.pipeline(keys), "-", folder), folder, piped=True)
        assert self.process.stdin
        assert self.process.stdout
        self._input, self._output = self.process.stdin, self.process.stdout
        for pipe in (self._input, self._output):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self.sent = self._answered = 0
        Thread(target=self._count, daemon=True).start()

    def _count(self) -> None:
        while block := os.read(self._output.fileno(), _PIPE_BYTES):
            self._answered += block.count(b"\n")

    def send(self, events: polars.DataFrame) -> None:
        with suppress(BrokenPipeError):  # The next wait says why it left.
            self._input.write(as_lines(events))
            self._input.flush()
        self.sent += len(events)

    def catch_up(self) -> None:
        self.wait_until(lambda: self._answered >= self.sent, "it had answered every event")

    def cost_us(self, events: polars.DataFrame) -> float:
        """CPU time for each."""
        before_s = self.cpu_s()
        self.send(events)
        self.catch_up()
        return 1e6 * (self.cpu_s() - before_s) / len(events)


def many_keys(bench: Bench) -> None:
    many, size, rounds = bench.scaled(MANY), bench.scaled(ROUND_EVENTS), bench.turns(["driftline"])
    histories = {FEW: size, many: many * HISTORY_PER_KEY}
    with bench.attempt("keys") as folder, ExitStack() as running:
        feeds = []
        for keys, history in histories.items() if rounds else ():
            events = JOB.events(history + size * len(rounds), keys)
            (own := folder / str(keys)).mkdir()
            replay = running.enter_context(Piped(keys, own))
            replay.cost_us(events[:FEW])  # Start-up.
            if keys == many:
                bench.results.add("a key's first event", "driftline", {CPU: replay.cost_us(events[FEW:keys])})
            replay.cost_us(events[replay.sent : history])
            feeds.append((keys, replay, events))
        for name in rounds:
            costs_us = []
            for keys, replay, events in feeds:
                costs_us.append(replay.cost_us(events.slice(replay.sent, size)))
                bench.results.add(f"forecast piped, {keys:,} keys", name, {CPU: costs_us[-1]}, replay.peak_mb())
            bench.results.add(f"CPU an event, {many:,} keys over {FEW}", name, {RATIO: costs_us[1] / costs_us[0]})


def memory(bench: Bench) -> None:
    """The same prices come round again, with later times and ids."""
    bench.compile(JOB)
    chunk = JOB.events(bench.scaled(MEMORY_CHUNK), MEMORY_KEYS)
    with bench.attempt("memory") as folder, Piped(MEMORY_KEYS, folder) as replay:
        for _ in range(MEMORY_SAMPLES):
            for _ in range(MEMORY_EVENTS // MEMORY_CHUNK // MEMORY_SAMPLES):
                replay.send(chunk.with_columns(polars.col("ts") + 1000 * replay.sent, polars.col("id") + replay.sent))
            replay.catch_up()
            figures = {Figure("MB resident", 1): memory_mb(replay.process.pid, "VmRSS")}
            bench.results.add(f"memory after {replay.sent:,} events", "driftline", figures, replay.peak_mb())
