"""Deciding where a partition resumes: from state that provably leads to what Kafka has committed, or not at all."""

import uuid
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from state.checkpoint import Checkpoint, Manifest
from state.errors import CheckpointError
from stream.kafka.client import Bounds, TopicInfo
from stream.service.stops import PartitionStoppedError
from stream.settings import Definition, SettingsChangedError
from stream.task import Stamp, Task, read_header

Source = Callable[[], Checkpoint | None]


def first_stamp(definition: Definition, topic: TopicInfo, start: int, backlog_end: int) -> Stamp:
    return Stamp(
        lineage=uuid.uuid4().hex,
        fingerprint=definition.fingerprint(),
        topic_id=topic.id,
        partitions=topic.partitions,
        start=start,
        backlog_end=backlog_end,
        offset=start,
    )


def check_same_topic(stamp: Stamp, topic: TopicInfo | None) -> TopicInfo:
    if topic is None or topic.id != stamp.topic_id:
        raise PartitionStoppedError("topic_changed", "the input topic was deleted, re-created or swapped for another")
    return topic


def check_topic(stamp: Stamp, topic: TopicInfo | None) -> None:
    if (count := check_same_topic(stamp, topic).partitions) != stamp.partitions:
        cause = f"the input topic went from {stamp.partitions} to {count} partitions, which moves keys"
        raise PartitionStoppedError("partitions_changed", cause)


def check_reachable(stamp: Stamp, bounds: Bounds) -> None:
    if stamp.offset < bounds.start:
        cause = f"the model needs offset {stamp.offset}, but the log now starts at {bounds.start}"
        raise PartitionStoppedError("input_lost", cause)


def out_of_range() -> PartitionStoppedError:
    cause = "the log no longer holds the next record: retention passed it, or the topic was re-created"
    return PartitionStoppedError("input_lost", cause)


def is_ahead(stored: Manifest, new: Manifest) -> bool:
    """Whether writing `new` would take a stored model back in time, as a worker that slept would."""
    theirs, ours = read_header(stored.header).stamp, read_header(new.header).stamp
    return theirs.lineage == ours.lineage and (theirs.offset, theirs.erasures) > (ours.offset, ours.erasures)


def resumed_task(sources: Iterable[Source], committed: Stamp, bounds: Bounds, wanted: Definition) -> Task:
    """The first stored state from which the log leads to `committed`; else a blank one, if the whole log is there."""
    problem = PartitionStoppedError("state_lost", "neither Redis nor the snapshot topic holds this model")
    try:
        for source in sources:
            checkpoint = source()
            stamp = checkpoint and read_header(checkpoint.manifest.header).stamp
            if not (checkpoint and stamp and stamp.lineage == committed.lineage):
                continue
            if stamp.count > committed.count or stamp.offset > committed.offset:
                cause = f"the state has read to offset {stamp.offset}, but the group went back to {committed.offset}"
                raise PartitionStoppedError("offsets_reset", cause)
            try:
                check_reachable(stamp, bounds)
            except PartitionStoppedError as error:
                problem = error
            else:
                return Task.restore(checkpoint, wanted)
    except SettingsChangedError as error:
        raise PartitionStoppedError("settings_changed", str(error)) from None
    except CheckpointError as error:
        raise PartitionStoppedError("state_unreadable", str(error)) from None
    if committed.imported or committed.start < bounds.start:
        raise problem
    if committed.fingerprint != wanted.fingerprint():
        raise PartitionStoppedError("settings_changed", "the settings are not those that the feed was started with")
    return Task(wanted, replace(committed, offset=committed.start, count=0, digest=0, erasures=0))


def check_replayed(replayed: Stamp, committed: Stamp) -> None:
    if replayed != committed:
        cause = f"the log up to offset {committed.offset} no longer holds the records that the model learned from"
        raise PartitionStoppedError("input_changed", cause)
