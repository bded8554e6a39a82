"""Deciding where a partition resumes: from state that provably leads to what Kafka has committed, or not at all."""

import uuid
from dataclasses import dataclass

from msgspec.structs import replace

from state.checkpoint import Checkpoint
from state.errors import CheckpointError, DriftlineError
from stream.kafka.client import Bounds, Position, TopicInfo
from stream.service.commit import stamp_of
from stream.settings import Definition, SettingsChangedError
from stream.task import Stamp, Task, read_header


class PartitionStoppedError(DriftlineError):
    """Going on could lose or repeat events. `reason` is one of a fixed set of words, for metrics and the manual."""

    def __init__(self, reason: str, cause: str) -> None:
        super().__init__(cause)
        self.reason = reason


@dataclass(frozen=True)
class Log:
    """What Kafka says about one input partition."""

    topic: TopicInfo
    bounds: Bounds


def first_task(definition: Definition, log: Log) -> Task:
    stamp = Stamp(
        lineage=uuid.uuid4().hex,
        fingerprint=definition.fingerprint(),
        topic_id=log.topic.id,
        partitions=log.topic.partitions,
        start=log.bounds.start,
        backlog_end=log.bounds.end,
        offset=log.bounds.start,
    )
    return Task(definition, stamp)


def check_topic(stamp: Stamp, topic: TopicInfo | None) -> None:
    if topic is None or topic.id != stamp.topic_id:
        raise PartitionStoppedError("topic_changed", "the input topic was deleted, re-created or swapped for another")
    if topic.partitions != stamp.partitions:
        cause = f"the input topic went from {stamp.partitions} to {topic.partitions} partitions, which moves keys"
        raise PartitionStoppedError("partitions_changed", cause)


def committed_stamp(position: Position, log: Log) -> Stamp:
    stamp = stamp_of(position)
    if stamp is None:
        raise PartitionStoppedError("offsets_reset", f"another program set the group's offset to {position.offset}")
    check_topic(stamp, log.topic)
    check_reachable(stamp, log)
    return stamp


def check_reachable(stamp: Stamp, log: Log) -> None:
    if stamp.offset < log.bounds.start:
        cause = f"the model needs offset {stamp.offset}, but the log now starts at {log.bounds.start}"
        raise PartitionStoppedError("input_lost", cause)


def task_from(checkpoint: Checkpoint, committed: Stamp, log: Log, wanted: Definition) -> Task:
    stamp = read_header(checkpoint.manifest.header).stamp
    if stamp.lineage != committed.lineage:
        raise PartitionStoppedError("state_lost", "the stored state belongs to another model than the group's offsets")
    if stamp.count > committed.count:
        cause = f"the state has read to offset {stamp.offset}, but the group's offset went back to {committed.offset}"
        raise PartitionStoppedError("offsets_reset", cause)
    check_reachable(stamp, log)
    try:
        return Task.restore(checkpoint, wanted)
    except SettingsChangedError as error:
        raise PartitionStoppedError("settings_changed", str(error)) from None
    except CheckpointError as error:
        raise PartitionStoppedError("state_unreadable", str(error)) from None


def rebuilt_task(committed: Stamp, log: Log, wanted: Definition) -> Task:
    """A blank model at the start of the lineage, to learn everything again from the log."""
    if committed.start < log.bounds.start:
        cause = f"no stored state is left, and the log no longer reaches back to offset {committed.start}"
        raise PartitionStoppedError("state_lost", cause)
    if committed.fingerprint != wanted.fingerprint():
        raise PartitionStoppedError("settings_changed", "the settings are not those that the feed was started with")
    return Task(wanted, replace(committed, offset=committed.start, count=0, digest=0))


def check_replayed(replayed: Stamp, committed: Stamp) -> None:
    if replayed != committed:
        cause = f"the log up to offset {committed.offset} no longer holds the records that the model learned from"
        raise PartitionStoppedError("input_changed", cause)
