"""Prometheus metrics. Each loop reports about once a second, so neither events nor scrapes pay for the other."""

from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stream.pipelines import Reading
from stream.service.partition import Partition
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


def readings_of(worker: Worker, number: int, now: float) -> list[Reading]:
    own = {"pipeline": worker.pipeline.name, "worker": str(number)}
    readings = [
        Reading("commits_total", "Transactions committed.", own, worker.commits),
        Reading("aborts_total", "Kafka errors that made the worker rejoin its group.", own, worker.aborts),
    ]
    for partition in worker.partitions.values():
        place = {"pipeline": worker.pipeline.name, "partition": str(partition.address.partition)}
        readings += [one._replace(labels=place | one.labels) for one in _partition_readings(partition, now)]
    return readings


def _partition_readings(partition: Partition, now: float) -> Iterator[Reading]:
    counts, checkpoints = partition.counts, partition.checkpoints
    yield Reading("events_total", "Events accepted.", {}, counts.events)
    yield Reading("predictions_total", "Predictions published.", {}, counts.predictions)
    for reason, count in counts.rejected.items():
        yield Reading("rejected_total", "Events rejected.", {"reason": reason}, count)
    for watched, count in counts.alarms.items():
        yield Reading("drift_alarms_total", "Drift alarms raised.", {"watched": watched}, count)
    yield Reading("partition_live", "1 once the partition is restored and publishing.", {}, partition.live)
    yield Reading("partition_stopped", "1 if the partition needs an operator.", {}, partition.stopped is not None)
    if partition.stopped:
        yield Reading("partition_stop_reason", "Why the partition stopped.", {"reason": partition.stopped.reason}, 1)
    yield Reading("lag_records", "Offsets between the worker and the end of its input.", {}, partition.lag)
    yield Reading("checkpoint_age_seconds", "Age of the checkpoint in Redis.", {}, now - checkpoints.saved_at)
    yield Reading("checkpoint_bytes", "Size of that checkpoint before compression.", {}, checkpoints.size)
    if partition.task:
        for name, table in partition.task.pipeline.tables.items():
            yield Reading("keys", "Keys held.", {"table": name}, len(table))
            yield Reading("evictions_total", "Keys dropped to make room.", {"table": name}, table.evictions)
        yield from partition.task.pipeline.readings()
