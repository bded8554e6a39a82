"""One pipeline's loop in one process: poll, restore what is new, process, commit, checkpoint."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass

from state.errors import CheckpointError, StoreConflictError, StoreUnavailableError
from state.stores import Store
from stream.config import OUTPUT_STREAMS, Config, PipelineConfig
from stream.kafka.client import Address, BrokerError, Client
from stream.records import Outputs, Records
from stream.service import restore
from stream.service.checkpoints import Checkpointer
from stream.service.commit import as_messages, as_position, stamp_of
from stream.service.group import Session
from stream.service.partition import Partition
from stream.service.restore import Log, PartitionStoppedError
from stream.task import Task

log = logging.getLogger("driftline")

_POLL_S = 0.1
_RETRY_S = 1.0
_SURVEY_S = 5.0


@dataclass(frozen=True)
class Surroundings:
    """All that a worker touches outside itself."""

    client: Client
    store: Callable[[int], Store]
    background: Executor
    clock: Callable[[], float]


class Worker:
    def __init__(self, config: Config, pipeline: PipelineConfig, around: Surroundings) -> None:
        self.config, self.pipeline, self._around = config, pipeline, around
        self.partitions: dict[int, Partition] = {}
        self.commits = self.aborts = 0
        self._session: Session | None = None
        self._surveyed_at = 0.0

    def step(self) -> bool:
        """One turn of the loop. False if it should wait before the next."""
        try:
            if self._session is None and not self._join():
                return False
            assert self._session is not None
            self._turn(self._session)
        except BrokerError as error:
            log.warning("%s: %s; joining the group again", self.pipeline.name, error)
            self.aborts += self._session is not None
            self._leave()
            return False
        return True

    def close(self) -> None:
        """Checkpoint, then leave, so that the next owner has nothing to replay."""
        for partition in self.partitions.values():
            if partition.live:
                partition.checkpoints.settle(self._around.clock(), wait=True)
                self._checkpoint(partition)
                partition.checkpoints.settle(self._around.clock(), wait=True)
        self._leave()

    def _join(self) -> bool:
        client = self._around.client
        topic = client.describe(self.pipeline.topic)
        if topic is None:
            log.warning("%s: waiting for the topic %r to be created", self.pipeline.name, self.pipeline.topic)
            return False
        for stream in OUTPUT_STREAMS:
            client.create(self.pipeline.output_topic(stream), topic.partitions)
        self._session = Session(client, self.pipeline.group, self.pipeline.topic)
        return True

    def _leave(self) -> None:
        # Memory may be ahead of Kafka now. A task is used again only if its stamp proves equal to the committed one.
        for partition in self.partitions.values():
            partition.committed = None
        if self._session:
            self._session.close()
            self._session = None
        self._around.client.close()

    def _turn(self, session: Session) -> None:
        polled = session.poll(_POLL_S)
        if polled.membership is None:
            return
        if polled.assigned is not None:
            self._take(polled.assigned)
        for address in polled.out_of_range:
            cause = "the log no longer holds the next record: retention passed it, or the topic was re-created"
            self._stop(session, self.partitions[address.partition], PartitionStoppedError("input_lost", cause))
        self._process(session, polled.batches)
        now = self._around.clock()
        for partition in self.partitions.values():
            with self._stopping(session, partition):
                self._tend(session, partition, now)
        if now - self._surveyed_at >= _SURVEY_S:
            self._surveyed_at = now
            self._survey(session)

    def _take(self, numbers: Sequence[int]) -> None:
        around, before = self._around, self.partitions
        self.partitions = {}
        for number in numbers:
            checkpoints = Checkpointer(around.store(number), around.background, around.clock())
            partition = before.get(number) or Partition(Address(self.pipeline.topic, number), checkpoints)
            partition.committed, partition.stopped, partition.retry_at = None, None, 0.0
            self.partitions[number] = partition

    def _process(self, session: Session, batches: Sequence[Records]) -> None:
        done: list[tuple[Partition, Task, Outputs]] = []
        for records in batches:
            partition = self.partitions[records.partition]
            with self._stopping(session, partition):
                if partition.replaying and (records := partition.replay(records)):
                    partition.go_live()
                if records and partition.task:
                    done.append((partition, partition.task, partition.task.process(records)))
        if done:
            messages = as_messages(self.pipeline, *(outputs for _, _, outputs in done))
            session.commit(messages, {partition.address: as_position(task.stamp) for partition, task, _ in done})
            self.commits += 1
            for partition, task, outputs in done:
                partition.committed = task.stamp
                partition.counts.add(outputs)

    def _tend(self, session: Session, partition: Partition, now: float) -> None:
        if partition.committed is None and not partition.stopped and now >= partition.retry_at:
            try:
                self._restore(session, partition)
            except (StoreUnavailableError, StoreConflictError) as error:
                log.warning("%s: waiting to restore: %s", self._name(partition), error)
                partition.retry_at = now + _RETRY_S
        if partition.committed is None:
            return
        if partition.replaying and session.consumer.position(partition.address) >= partition.committed.offset:
            partition.go_live()
            log.info("%s: live at offset %d", self._name(partition), partition.committed.offset)
        due = now - partition.checkpoints.started_at >= self.config.redis.checkpoint_every_s
        if partition.checkpoints.settle(now) and partition.live and due:
            self._checkpoint(partition)

    def _restore(self, session: Session, partition: Partition) -> None:
        client, address = self._around.client, partition.address
        topic = client.describe(address.topic)
        if topic is None:
            raise BrokerError(f"the topic {address.topic!r} is gone")
        input_log = Log(topic, client.bounds(address.topic)[address.partition])
        position = session.consumer.committed(address)
        committed = restore.committed_stamp(position, input_log) if position else None
        if partition.task is None or partition.task.stamp != committed:
            partition.task = None
            partition.checkpoints.settle(self._around.clock(), wait=True)
            store = self._around.store(address.partition)
            partition.checkpoints = Checkpointer(store, self._around.background, self._around.clock())
            store.claim()
            try:
                checkpoint = store.load()
            except CheckpointError as error:
                raise PartitionStoppedError("state_unreadable", str(error)) from None
            if committed is None:
                self._check_unused(session, input_log, has_state=checkpoint is not None)
                task = restore.first_task(self.pipeline.definition, input_log)
                session.commit([], {address: as_position(task.stamp)})
                committed = task.stamp
            elif checkpoint:
                task = restore.task_from(checkpoint, committed, input_log, self.pipeline.definition)
            else:
                task = restore.rebuilt_task(committed, input_log, self.pipeline.definition)
            partition.task = task
        partition.committed, partition.replaying = committed, True
        session.consumer.read_from(address, partition.task.stamp.offset)

    def _check_unused(self, session: Session, input_log: Log, has_state: bool) -> None:
        """A partition with no offset may start afresh only if nothing shows that it ever ran."""
        # Outputs are looked at first: another worker may be starting too, and its offsets precede its outputs.
        has_outputs = any(end for _, end in self._around.client.bounds(self.pipeline.output_topic("predictions")))
        addresses = (Address(self.pipeline.topic, number) for number in range(input_log.topic.partitions))
        sibling = next(filter(None, map(stamp_of, filter(None, map(session.consumer.committed, addresses)))), None)
        if sibling:
            restore.check_topic(sibling, input_log.topic)
        if has_state or (has_outputs and not sibling):
            traces = "stored state" if has_state else "published predictions"
            cause = f"the pipeline has {traces}, but its group has no offset: it expired, or the group or topic is new"
            raise PartitionStoppedError("offsets_lost", cause)

    def _checkpoint(self, partition: Partition) -> None:
        def still_owner() -> bool:
            assert self._session is not None
            assert partition.committed is not None
            return self._session.consumer.committed(partition.address) == as_position(partition.committed)

        assert partition.task is not None
        partition.checkpoints.start(partition.task, self._around.clock(), still_owner)

    def _survey(self, session: Session) -> None:
        """Measure the lag, and notice a topic that changed under us."""
        topic, bounds = (
            self._around.client.describe(self.pipeline.topic),
            self._around.client.bounds(self.pipeline.topic),
        )
        for number, partition in self.partitions.items():
            if partition.committed:
                with self._stopping(session, partition):
                    restore.check_topic(partition.committed, topic)
                    partition.lag = max(0, bounds[number].end - session.consumer.position(partition.address))

    @contextmanager
    def _stopping(self, session: Session, partition: Partition) -> Iterator[None]:
        try:
            yield
        except PartitionStoppedError as error:
            self._stop(session, partition, error)

    def _stop(self, session: Session, partition: Partition, error: PartitionStoppedError) -> None:
        log.error("%s stopped (%s): %s", self._name(partition), error.reason, error)
        partition.stopped, partition.task, partition.committed, partition.replaying = error, None, None, False
        session.consumer.pause(partition.address)

    def _name(self, partition: Partition) -> str:
        return f"{self.pipeline.name} partition {partition.address.partition}"
