"""How long the feed pauses when a worker with much state leaves or dies, and what a checkpoint costs.

Two workers share four partitions, on a broker and timeouts at their defaults, under a steady flow over all symbols.
A gap is the longest wait between outputs of any one partition, as a reader of committed records sees them.
"""

import argparse
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from deploy.stack import Kafka, Redis
from stream.kafka import tools
from stream.kafka.client import Address, connect
from stream.records import LATEST, Records
from stream.service.redis_connection import connect_redis, key_prefix, task_store
from stream.task import Task
from tests.servers.harness import Deployment, quotes, wait_for

PARTITIONS = 4
PATIENCE_S = 600
SETTLE_S = 7  # More than a checkpoint's interval.
BATCH_EVERY_S = 0.02


class Traffic:
    """Sends events at a steady rate, and notes when each partition's outputs arrive."""

    def __init__(self, deployment: Deployment, symbols: int, rate: int, first: int) -> None:
        self._config, self._pipeline = deployment.config, deployment.pipeline
        self._symbols, self._batch, self.sent = symbols, max(1, round(rate * BATCH_EVERY_S)), first
        self.arrivals: list[list[float]] = [[] for _ in range(PARTITIONS)]
        self.newest: tuple[float, bytes | None, bytes] | None = None
        self.done = threading.Event()

    def send(self) -> None:
        def batches() -> Iterator[Records]:
            due = time.monotonic()
            while not self.done.wait(due - time.monotonic()):
                yield Records.of(quotes(self._batch, self._symbols, first=self.sent))
                self.sent, due = self.sent + self._batch, due + BATCH_EVERY_S

        with closing(connect(self._config.kafka)) as client:
            sum(tools.feed(client, self._pipeline, batches(), PARTITIONS))

    def watch(self) -> None:
        topic = self._pipeline.output_topic("predictions")
        addresses = [Address(topic, number) for number in range(PARTITIONS)]
        with closing(connect(self._config.kafka)) as client, closing(client.reader(addresses)) as reader:
            for address, bounds in zip(addresses, client.bounds(topic), strict=True):
                reader.read_from(address, bounds.end)
            while not self.done.is_set():
                for records in reader.poll(0.1).batches:
                    self.newest = time.monotonic(), records.keys[-1], records.values[-1]
                    self.arrivals[records.partition].append(self.newest[0])

    def wait_for_flow(self) -> None:
        since = time.monotonic()
        wait_for(lambda: all(times and times[-1] > since for times in self.arrivals), "outputs", PATIENCE_S)

    def gap_since(self, start: float) -> float:
        return max(np.diff([start, *(at for at in times if at > start)]).max() for times in self.arrivals)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def wait_for_shares(*workers: Any) -> None:
    share = PARTITIONS // len(workers)
    wait_for(lambda: all(one.total("partition_live") == share for one in workers), "an even split", PATIENCE_S)


def report_gap(what: str, traffic: Traffic, stayer: Any, change: Callable[[], object]) -> None:
    time.sleep(SETTLE_S)
    start, cpu_before = time.monotonic(), cpu_seconds(stayer.process.pid)
    change()
    wait_for_shares(stayer)
    traffic.wait_for_flow()
    cpu_s, wall_s = cpu_seconds(stayer.process.pid) - cpu_before, time.monotonic() - start
    print(f"{what}: a gap of {traffic.gap_since(start):.1f} s; the successor used {cpu_s:.1f} CPU s in {wall_s:.1f} s")


def report_latest(deployment: Deployment, traffic: Traffic, samples: int = 100) -> None:
    config, delays = deployment.config, []
    connection, name = connect_redis(config.redis), f"{key_prefix(config.redis, deployment.pipeline)}:{LATEST}"
    for _ in range(samples):
        before = traffic.newest
        while (newest := traffic.newest) is before or newest is None:
            time.sleep(0.001)
        seen_at, key, value = newest
        # If a newer output replaces it first, the sample counts as a whole second.
        while connection.hget(name, key) != value and time.monotonic() - seen_at < 1:
            time.sleep(0.001)
        delays.append(1000 * (time.monotonic() - seen_at))
    print("`latest` trails the feed by {:.0f} ms (median), {:.0f} ms (p95)".format(*np.percentile(delays, [50, 95])))


def report_checkpoints(deployment: Deployment, first: int, rounds: int = 20) -> None:
    """Of one partition's real state. The means include rows that are copied out of retired chunks."""
    config, pipeline, started = deployment.config, deployment.pipeline, time.process_time()
    checkpoint = task_store(connect_redis(config.redis), config.redis, pipeline, 0).load()
    assert checkpoint is not None
    task = Task.restore(checkpoint)
    symbols, random = list(task.pipeline.tables["keys"].rows), np.random.default_rng(0)
    print(f"Loading a partition of {len(symbols):,} rows takes {time.process_time() - started:.2f} CPU s")
    print("changed rows   MB a checkpoint   compressed   CPU ms")
    for count in (count for count in (1, 10, 100, 1000) if count <= len(symbols)):
        costs = []
        for _ in range(rounds):
            chosen = random.choice(symbols, count, replace=False)
            ticks = quotes(count, 1, first=(first := first + count))
            task.process(
                Records.of([t.replace(b'"S0"', f'"{s}"'.encode()) for t, s in zip(ticks, chosen, strict=True)])
            )
            started, changes = time.process_time(), task.changes()
            sealed = len(changes.manifest.encode()) + sum(len(chunk.encode()) for chunk in changes.added)
            raw = sum(len(column) for chunk in changes.added for column in chunk.columns.values())
            costs.append((raw / 1e6, sealed / 1e6, 1000 * (time.process_time() - started)))
        print("{:12,} {:17.2f} {:12.2f} {:8.0f}".format(count, *np.mean(costs, axis=0)))


def measure(deployment: Deployment, symbols: int, ticks: int, rate: int) -> None:
    deployment.send(quotes(history := symbols * ticks, symbols))
    stayer = deployment.start()
    wait_for(lambda: stayer.total("predictions_total") >= history, "the history to be learned", PATIENCE_S)
    traffic = Traffic(deployment, symbols, rate, history)

    def joined() -> Any:
        worker = deployment.start()
        wait_for_shares(stayer, worker)
        traffic.wait_for_flow()
        return worker

    with ThreadPoolExecutor() as background:
        jobs = [background.submit(traffic.send), background.submit(traffic.watch)]
        try:
            traffic.wait_for_flow()
            time.sleep(SETTLE_S)
            report_latest(deployment, traffic)
            report_gap("Clean handover", traffic, stayer, joined().stop)
            report_gap("SIGKILL", traffic, stayer, joined().kill)
        finally:
            traffic.done.set()
        for job in jobs:
            job.result()
    stayer.stop()
    config = deployment.config
    connection, sizes = connect_redis(config.redis), []
    for number in range(PARTITIONS):
        checkpoint = task_store(connection, config.redis, deployment.pipeline, number).load()
        assert checkpoint is not None
        chunks = [entry for entry in checkpoint.manifest.chunks if entry.table == "keys"]
        row_bytes = sum(entry.size for entry in chunks) / sum(entry.rows for entry in chunks)
        sizes.append(row_bytes * checkpoint.manifest.tables["keys"].keys)
    in_redis = connection.info("memory")["used_memory"]
    print(f"State: {sum(sizes) / 1e6:.0f} MB, half of which changed hands; Redis uses {in_redis / 1e6:.0f} MB")
    report_checkpoints(deployment, traffic.sent)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recovery", description=__doc__)
    parser.add_argument("--symbols", type=int, default=21_000, help="the default makes about 500 MB of state")
    parser.add_argument("--ticks", type=int, default=20, help="of history for each symbol")
    parser.add_argument("--rate", type=int, default=1000, help="events a second")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        Kafka(f"{name}/kafka") as kafka,
        Redis(f"{name}/redis") as redis,
        closing(Deployment(Path(name), {"bootstrap": kafka.bootstrap}, {"url": redis.url})) as deployment,
    ):
        del deployment.document["kafka"]["session_timeout_s"], deployment.document["redis"]["checkpoint_every_s"]
        measure(deployment, options.symbols, options.ticks, options.rate)


if __name__ == "__main__":
    main()
