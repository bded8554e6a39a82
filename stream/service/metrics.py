"""Prometheus metrics. Each loop reports about once a second, so neither events nor scrapes pay for the other."""

import re
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.registry import Collector

from stream.pipelines import Reading
from stream.sequencer.stage import Sequencer
from stream.service.partition import Partition
from stream.service.stops import PartitionStoppedError
from stream.service.worker import Worker

ALIVE_WITHIN_S = 120
_AGES = ("staleness_seconds", "loop_age_seconds", "checkpoint_age_seconds")


class Report(NamedTuple):
    origin: tuple[int, str]
    """The worker's number and the loop's name."""
    made_at: float
    readings: list[Reading]
    ready: bool = True


class Board(Collector):
    """The latest report of each loop. Where two claim a partition, as in a handover, the newer one counts."""

    def __init__(self, loops: int = 0, clock: Callable[[], float] = time.monotonic) -> None:
        self._loops, self._clock = loops, clock
        self._reports: dict[tuple[int, str], Report] = {}

    def post(self, report: Report) -> None:
        self._reports[report.origin] = report

    def forget(self, worker: int) -> None:
        """Or a dead worker's partitions would still show as live."""
        self._reports = {origin: report for origin, report in self._reports.items() if origin[0] != worker}

    def why_not_alive(self) -> str | None:
        """Only a loop that hangs. Starting again would be no help while Kafka or Redis is down."""
        for (worker, name), report in self._reports.copy().items():
            if (age_s := self._clock() - report.made_at) > ALIVE_WITHIN_S:
                return f"{name} of worker {worker} has made no progress for {age_s:.0f} s"
        return None

    def why_not_ready(self) -> str | None:
        reports = self._reports.copy()
        if len(reports) < self._loops:
            return "starting"
        waiting = sorted({name for (_, name), report in reports.items() if not report.ready})
        return f"joining, restoring or stopped: {', '.join(waiting)}" if waiting else self.why_not_alive()

    def collect(self) -> Iterator[Metric]:
        now = self._clock()
        # Ages go on rising when a loop hangs and stops reporting.
        series = {
            (one.name, *one.labels.items()): one._replace(
                value=one.value + (now - report.made_at) * (one.name in _AGES)
            )
            for report in sorted(self._reports.copy().values(), key=lambda report: report.made_at)
            for one in report.readings
        }
        families: dict[str, Metric] = {}
        for name, explanation, labels, value in series.values():
            name = "driftline_" + name
            family = re.sub(r"(?<=seconds)_(bucket|count|sum)$|_total$", "", name)
            kind = "gauge" if family == name else "counter" if name.endswith("_total") else "histogram"
            families.setdefault(family, Metric(family, explanation, kind)).add_sample(name, labels, value)
        yield from families.values()


def readings_of(loop: Worker | Sequencer, number: int, now: float) -> list[Reading]:
    pipeline = {"pipeline": loop.pipeline.name}
    own = pipeline | {"worker": str(number), "stage": "model" if isinstance(loop, Worker) else "sequencer"}
    readings = [
        Reading("commits_total", "Transactions committed.", own, loop.commits),
        Reading("aborts_total", "Kafka errors that made the worker rejoin its group.", own, loop.aborts),
        Reading("loop_age_seconds", "Time since the loop last reported.", own, 0),
    ]
    if isinstance(loop, Worker):
        readings += loop.latency.readings(pipeline | {"worker": str(number)})
        parts = {str(number): _partition_readings(partition, now) for number, partition in loop.partitions.items()}
    else:
        parts = {"sequencer": _progress_readings(not loop.stopped, loop.stopped, loop.lag)} if loop.leading else {}
        for (topic, place), active_at in loop.active_at().items():
            parts[f"{topic}/{place}"] = iter([_staleness(now - active_at)])
    for name, part in parts.items():
        readings += [one._replace(labels=pipeline | {"partition": name} | one.labels) for one in part]
    return readings


def _staleness(seconds: float) -> Reading:
    return Reading("staleness_seconds", "Time since the partition last brought a record.", {}, seconds)


def _progress_readings(live: bool, stopped: PartitionStoppedError | None, lag: int) -> Iterator[Reading]:
    yield Reading("partition_live", "1 once the partition is restored and publishing.", {}, live)
    yield Reading("partition_stopped", "1 if the partition needs an operator.", {}, stopped is not None)
    if stopped:
        yield Reading("partition_stop_reason", "Why the partition stopped.", {"reason": stopped.reason}, 1)
    yield Reading("lag_records", "Offsets between the worker and the end of its input.", {}, lag)


def _partition_readings(partition: Partition, now: float) -> Iterator[Reading]:
    counts, checkpoints = partition.counts, partition.checkpoints
    yield Reading("events_total", "Events accepted.", {}, counts.events)
    yield Reading("predictions_total", "Predictions published.", {}, counts.predictions)
    for reason, count in counts.rejected.items():
        yield Reading("rejected_total", "Events rejected.", {"reason": reason}, count)
    for reason, count in counts.skipped.items():
        yield Reading("skipped_total", "Messages that the mapping passes over.", {"reason": reason}, count)
    for watched, count in counts.alarms.items():
        yield Reading("drift_alarms_total", "Drift alarms raised.", {"watched": watched}, count)
    yield from _progress_readings(bool(partition.live) and not partition.held, partition.stopped, partition.lag)
    yield Reading(
        "snapshot_age_seconds", "How far the snapshot in Kafka trails.", {}, now - partition.snapshots.saved_at
    )
    yield Reading("checkpoint_age_seconds", "Age of the checkpoint in Redis.", {}, now - checkpoints.saved_at)
    yield Reading("checkpoint_failing", "1 while Redis takes no checkpoint.", {}, checkpoints.failing)
    yield _staleness(now - partition.active_at)
    progress = partition.progress.share_restored if partition.progress else 0.0
    yield Reading("restore_progress_ratio", "Share of the silent replay that is done.", {}, progress)
    yield Reading("checkpoint_bytes", "Size of that checkpoint before compression.", {}, checkpoints.size)
    if partition.progress:
        for name, table in partition.progress.task.pipeline.tables.items():
            yield Reading("keys", "Keys held.", {"table": name}, len(table))
            yield Reading("evictions_total", "Keys dropped to make room.", {"table": name}, table.evictions)
        yield from partition.progress.task.pipeline.readings()
