"""Prometheus metrics. Each loop reports about once a second, so neither events nor scrapes pay for the other."""

from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stream.pipelines import Reading
from stream.sequencer.stage import Sequencer
from stream.service.partition import Partition
from stream.service.stops import PartitionStoppedError
from stream.service.worker import Worker

_FORGOTTEN_AFTER_S = 60


class Report(NamedTuple):
    origin: tuple[int, str]
    """The worker's number and the loop's name."""
    made_at: float
    readings: list[Reading]


class Board(Collector):
    """The latest report of each loop. Where two claim a partition, as in a handover, the newer one counts."""

    def __init__(self) -> None:
        self._reports: dict[tuple[int, str], Report] = {}

    def post(self, report: Report) -> None:
        self._reports[report.origin] = report

    def forget(self, worker: int) -> None:
        """Or a dead worker's partitions would still show as live."""
        self._reports = {origin: report for origin, report in self._reports.items() if origin[0] != worker}

    def collect(self) -> Iterator[Metric]:
        reports = sorted(self._reports.copy().values(), key=lambda report: report.made_at)
        series = {
            (reading.name, *reading.labels.items()): reading
            for report in reports
            if reports[-1].made_at - report.made_at < _FORGOTTEN_AFTER_S
            for reading in report.readings
        }
        families: dict[str, Metric] = {}
        for name, explanation, labels, value in series.values():
            name = "driftline_" + name.removeprefix("driftline_")
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            families.setdefault(name, kind(name, explanation)).add_sample(name, labels, value)
        yield from families.values()


def readings_of(loop: Worker | Sequencer, number: int, now: float) -> list[Reading]:
    pipeline = {"pipeline": loop.pipeline.name}
    own = pipeline | {"worker": str(number), "stage": "model" if isinstance(loop, Worker) else "sequencer"}
    readings = [
        Reading("commits_total", "Transactions committed.", own, loop.commits),
        Reading("aborts_total", "Kafka errors that made the worker rejoin its group.", own, loop.aborts),
    ]
    if isinstance(loop, Worker):
        parts = {str(number): _partition_readings(partition, now) for number, partition in loop.partitions.items()}
    else:
        parts = {"sequencer": _progress_readings(not loop.stopped, loop.stopped, loop.lag)} if loop.leading else {}
    for name, part in parts.items():
        readings += [one._replace(labels=pipeline | {"partition": name} | one.labels) for one in part]
    return readings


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
    yield Reading("checkpoint_bytes", "Size of that checkpoint before compression.", {}, checkpoints.size)
    if partition.progress:
        for name, table in partition.progress.task.pipeline.tables.items():
            yield Reading("keys", "Keys held.", {"table": name}, len(table))
            yield Reading("evictions_total", "Keys dropped to make room.", {"table": name}, table.evictions)
        yield from partition.progress.task.pipeline.readings()
