"""Gathering what Kafka and Redis know about a partition, and bringing its task back."""

import logging
from functools import partial

from state.checkpoint import Checkpoint
from state.errors import CheckpointError, StoreConflictError, StoreUnavailableError
from stream.config import PipelineConfig
from stream.kafka.client import Address, Bounds, BrokerError, Position, TopicInfo
from stream.service import restore
from stream.service.commit import as_position, stamp_of
from stream.service.control import ControlLog
from stream.service.group import Session
from stream.service.loop import Surroundings
from stream.service.partition import Partition, Progress
from stream.service.route import required_route
from stream.service.snapshots import read_snapshot
from stream.service.stops import PartitionStoppedError
from stream.task import Stamp, Task

log = logging.getLogger("driftline")

_RETRY_S = 0.5
_REDIS_PATIENCE_S = 10.0
_CONTROL_PATIENCE_S = 90.0  # Longer than a dead worker's transaction can hide the end of the control topic.


class Restorer:
    def __init__(self, pipeline: PipelineConfig, around: Surroundings, control: ControlLog) -> None:
        self._pipeline, self._around, self._control = pipeline, around, control

    def restore(self, session: Session, partition: Partition) -> None:
        """Give the partition its progress, or a time to try again, or raise its stop."""
        now = self._around.clock()
        if partition.waiting_since is None:
            partition.waiting_since = now
        waited_s, partition.retry_at = now - partition.waiting_since, now + _RETRY_S
        position = session.consumer.committed(partition.address)
        try:
            progress = self._progress(session, partition, position, waited_s)
        except PartitionStoppedError:
            # A worker that slept through a rebalance finds its successor's state, which proves nothing wrong.
            if session.consumer.committed(partition.address) != position:
                return
            raise
        except (StoreUnavailableError, StoreConflictError) as error:
            log.warning("%s: waiting to restore: %s", self._pipeline.name, error)
            return
        partition.warm = progress
        if progress.committed.erasures:
            self._control.refresh()
        if progress.knows_its_erasures(self._control):
            partition.progress, partition.warm, partition.waiting_since = progress, None, None
            session.consumer.read_from(partition.address, progress.task.stamp.offset)
        elif waited_s > _CONTROL_PATIENCE_S:
            raise PartitionStoppedError("control_lost", "the control topic has lost erasures that the model met")

    def _progress(self, session: Session, partition: Partition, position: Position | None, waited_s: float) -> Progress:
        client, address = self._around.client, partition.address
        topic, bounds = client.describe(address.topic), client.bounds(address.topic)
        if topic is None or address.partition >= len(bounds):
            raise BrokerError(f"the topic {address.topic!r} is gone")
        if position is None:
            task = self._first_task(session, partition, topic, bounds[address.partition])
            return Progress(address.partition, task, task.stamp)
        committed = stamp_of(position)
        restore.check_topic(committed, topic)
        restore.check_reachable(committed, bounds[address.partition])
        self._check_route(topic)
        if (warm := partition.warm) and warm.task.stamp == committed:
            return Progress(address.partition, warm.task, committed, unpublished=warm.unpublished)
        partition.warm = None
        return Progress(
            address.partition, self._stored(partition, committed, bounds[address.partition], waited_s), committed
        )

    def _check_route(self, topic: TopicInfo) -> None:
        assert self._control.route is not None
        sequenced = self._control.route.sequenced
        if not sequenced and required_route(self._pipeline, topic.partitions):
            raise PartitionStoppedError(
                "route_changed", "the config needs the sequencer, but the feed began without it"
            )

    def _stored(self, partition: Partition, committed: Stamp, bounds: Bounds, waited_s: float) -> Task:
        resume = partial(restore.resumed_task, committed=committed, bounds=bounds, wanted=self._pipeline.definition)
        snapshot = partial(read_snapshot, self._around.client, self._pipeline, partition.address.partition)
        from_redis = True

        def then_snapshot() -> Checkpoint | None:
            nonlocal from_redis
            from_redis = False
            return snapshot()

        try:
            task = resume([partition.checkpoints.claim_and_load, then_snapshot])
        except StoreUnavailableError as unavailable:
            if waited_s < _REDIS_PATIENCE_S:
                raise
            try:
                task = resume([then_snapshot])
            except PartitionStoppedError:
                raise unavailable from None  # Unreachable is not empty: Redis may yet have what is needed.
        if not from_redis:
            task.journal.start_over()
        return task

    def _first_task(self, session: Session, partition: Partition, topic: TopicInfo, bounds: Bounds) -> Task:
        """A partition with no offset may start afresh only if nothing shows that it ever ran."""
        client, pipeline, address = self._around.client, self._pipeline, partition.address
        # Outputs are looked at first: another worker may be starting too, and its offsets precede its outputs.
        has_outputs = any(end for _, end in client.bounds(pipeline.output_topic("predictions")))
        positions = (session.consumer.committed(Address(address.topic, number)) for number in range(topic.partitions))
        sibling = next(filter(None, positions), None)
        if sibling:
            restore.check_topic(stamp_of(sibling), topic)
        try:
            has_state = bool(
                partition.checkpoints.claim_and_load() or read_snapshot(client, pipeline, address.partition)
            )
        except CheckpointError:
            has_state = True
        if has_state or (has_outputs and not sibling):
            traces = "stored state" if has_state else "published predictions"
            cause = f"the pipeline has {traces}, but its group has no offset: it expired, or the group or topic is new"
            raise PartitionStoppedError("offsets_lost", cause)
        self._check_route(topic)
        route = self._control.route
        assert route is not None
        backlog_end = 0 if route.sequenced else route.backlog_end(address, bounds.end)
        task = Task(pipeline.definition, restore.first_stamp(pipeline.definition, topic, bounds.start, backlog_end))
        session.commit([], {address: as_position(task.stamp)})
        return task
