"""One pipeline's loop in one process: poll, restore what is new, process, commit, checkpoint."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial

from state.checkpoint import Changes
from stream.config import Config, PipelineConfig
from stream.kafka.client import Address, BrokerError
from stream.records import Outputs, Records
from stream.sequencer.envelope import unpack
from stream.service import restore, route
from stream.service.checkpoints import Checkpointer
from stream.service.commit import as_messages, as_position
from stream.service.control import ControlLog, Route
from stream.service.directory import FLUSH_EVERY_S, Publisher, overlay
from stream.service.group import Session
from stream.service.homes import Homes
from stream.service.latency import Latency
from stream.service.loop import POLL_S, GroupLoop, Surroundings
from stream.service.pacing import PacedWrites
from stream.service.partition import Partition, Progress, Work
from stream.service.preparation import Preparation
from stream.service.restorer import Restorer
from stream.service.saving import BUSY_POLL_S, Saver
from stream.service.snapshots import Snapshotter, write_snapshot
from stream.service.stops import PartitionStoppedError
from stream.service.survey import Survey, Surveyor

log = logging.getLogger("driftline")

_NO_RECORDS = Records.of([])


class Worker(GroupLoop):
    def __init__(self, config: Config, pipeline: PipelineConfig, around: Surroundings) -> None:
        super().__init__(pipeline.name, around)
        self.config, self.pipeline = config, pipeline
        self.partitions: dict[int, Partition] = {}
        self.route: Route | None = None
        """Set once the route's topics exist."""
        self._control = ControlLog(around.client, pipeline)
        self._preparation = Preparation(around.client, pipeline, self._control)
        self._restorer = Restorer(pipeline, around, self._control)
        self._publisher = Publisher(around.directory, around.background())
        self._checkpoint_jobs, self._snapshot_jobs = PacedWrites(around.background()), PacedWrites(around.background())
        self._saver = Saver(config.redis, around.clock, self._still_owns)
        self._surveyor = Surveyor(around, pipeline.own_topic("control"))
        self._homes = Homes(around.directory, self._publisher, around.clock)
        self._topic = ""
        self.latency = Latency()
        self._settled = False
        self._snapshot_every_s = config.kafka.snapshot_every_s

    @property
    def ready(self) -> bool:
        """Waiting for input counts: the producers may be waiting for us."""
        if self.route is None:
            return self._preparation.lacks_input
        return self._settled and all(partition.live for partition in self.partitions.values())

    def ready_to_leave(self) -> bool:
        return not self._settled or self._saver.ready_to_leave(self.partitions.values(), self._around.clock())

    def close(self) -> None:
        """Checkpoint, then leave, so that the next owner has nothing to replay. Snapshots needn't hold it up."""
        now = self._around.clock()
        live = [(partition, partition.live) for partition in self.partitions.values() if partition.live]
        try:
            for partition, progress in live:
                partition.checkpoints.finish(progress.task, now, partial(self._still_owns, partition, progress))
            live = [(partition, progress) for partition, progress in live if self._still_owns(partition, progress)]
        except BrokerError as error:
            log.warning("%s: %s", self.name, error)
            live = []
        for _ in range(2):  # The write under way, then what waited for it.
            self._publisher.flush(now, wait=True)
        self._leave()
        self._surveyor.close()
        for partition, progress in live:
            partition.snapshots.start(progress.task, now)
            partition.snapshots.settle(wait=True)

    def _join(self) -> Session | None:
        client, pipeline = self._around.client, self.pipeline
        if (agreed := self._preparation.attempt()) is None:
            return None
        self._topic = route.task_topic(pipeline, agreed.sequenced)
        if (retention_ms := int(client.settings(self._topic).get("retention.ms", -1))) > 0:
            self._snapshot_every_s = min(self.config.kafka.snapshot_every_s, retention_ms / 4000)
        self.route = agreed
        return Session(client, pipeline.group, self._topic)

    def _forget(self) -> None:
        self._settled = self._preparation.lacks_input = False
        self._surveyor.forget()
        for partition in self.partitions.values():
            partition.doubt()

    def _turn(self, session: Session) -> None:
        polled = session.poll(BUSY_POLL_S if self._saver.busy else FLUSH_EVERY_S if self._publisher.pending else POLL_S)
        now = self._around.clock()
        self._settled = polled.membership is not None
        if polled.membership is not None:
            if polled.assigned is not None:
                self._take(polled.assigned, now)
            for address in polled.out_of_range:
                self._fell_off_log(session, self.partitions[address.partition])
            if survey := self._surveyor.news(self._topic, now):
                self._heed(session, survey)
            self._process(session, polled.batches, skip_markers=survey is not None)
            for partition in self.partitions.values():
                with self._stopping(session, partition):
                    self._tend(session, partition, now)
            self._saver.turn(self.partitions.values(), self._snapshot_every_s, now)
        self._publisher.flush(self._around.clock())

    def _take(self, numbers: Sequence[int], now: float) -> None:
        self._forget()
        before = {partition.address: partition for partition in self.partitions.values()}
        self.partitions = {}
        for number in numbers:
            address = Address(self._topic, number)
            checkpoints = Checkpointer(self._around.store(number), self._checkpoint_jobs, now)
            snapshots = Snapshotter(partial(self._write_snapshot, number), self._snapshot_jobs, now)
            self.partitions[number] = before.get(address) or Partition(address, checkpoints, snapshots, active_at=now)
            self.partitions[number].stopped = None

    def _fell_off_log(self, session: Session, partition: Partition) -> None:
        """If retention overtook the reader, a later checkpoint or snapshot may still do. The restore decides."""
        bounds = self._around.client.bounds(self._topic)[partition.address.partition :]
        if bounds and session.consumer.position(partition.address) < bounds[0].start:
            partition.doubt()
            return
        with self._stopping(session, partition):
            if partition.progress:
                restore.check_topic(partition.progress.committed, self._around.client.describe(self._topic))
            raise restore.out_of_range()

    def _process(self, session: Session, batches: Sequence[Records], skip_markers: bool) -> None:
        assert self.route is not None
        arrived = {records.partition: unpack(records) if self.route.sequenced else records for records in batches}
        done: list[tuple[Partition, Progress, Work]] = []
        unsent: list[Outputs] = []
        for number, partition in self.partitions.items():
            if progress := partition.progress:
                with self._stopping(session, partition):
                    was_replaying, position = progress.replaying, partial(session.consumer.position, partition.address)
                    work = progress.advance(arrived.get(number, _NO_RECORDS), position, self._control)
                    if was_replaying and partition.live:
                        log.info("%s partition %d: live at offset %d", self.name, number, progress.committed.offset)
                    if partition.live:
                        if skip_markers:  # Or retention could pass an offset at which nothing was missed.
                            progress.task.skip_to(position())
                        if not self.route.sequenced and progress.committed.partitions != 1:
                            self._homes.check(partition, work.lookups)
                        progress.unpublished = work.lookups
                        done.append((partition, progress, work))
                        unsent += work.outputs
            if sum([outputs.prediction_count for outputs in unsent]) > self.config.kafka.batch_records // 10:
                # The broker takes these while the next partition is processed. A few aren't worth a request.
                session.send_ahead(as_messages(self.pipeline, *unsent))
                unsent = []
        offsets = {
            partition.address: as_position(progress.task.stamp)
            for partition, progress, _ in done
            if progress.task.stamp != progress.committed
        }
        if offsets:
            messages = list(as_messages(self.pipeline, *unsent))
            if erased := [entry for *_, work in done for entry in work.erased]:
                messages.append(self._control.messages(erased))
            session.commit(messages, offsets)
            self.commits += 1
        self._note_committed(done, arrived)

    def _note_committed(self, done: Sequence[tuple[Partition, Progress, Work]], arrived: Mapping[int, Records]) -> None:
        for partition, progress, work in done:
            progress.committed, progress.unpublished = progress.task.stamp, {}
            overlay(self._publisher.pending, work.lookups)
            if work.outputs and (records := arrived.get(progress.partition)):
                partition.active_at = self._around.clock()
                if records.times_ms[0] >= 0:
                    self.latency.observe(self._around.wall_clock() - records.times_ms[0] / 1000)
            for outputs in work.outputs:
                partition.counts.add(outputs)

    def _tend(self, session: Session, partition: Partition, now: float) -> None:
        if partition.progress is None and not partition.stopped and now >= partition.retry_at:
            self._restorer.restore(session, partition)
        progress, checkpoints = partition.live, partition.checkpoints
        if progress is None:
            return
        overdue = checkpoints.failing and now - checkpoints.saved_at > self.config.redis.max_outage_s
        if overdue and not partition.held:
            log.error("%s partition %d: paused until Redis takes a checkpoint", self.name, progress.partition)
            session.consumer.pause(partition.address)
        elif partition.held and not overdue:
            session.consumer.read_from(partition.address, progress.committed.offset)
        partition.held = overdue

    def _still_owns(self, partition: Partition, progress: Progress) -> bool:
        """A worker that slept through a rebalance must not overwrite its successor's state."""
        assert self._session is not None
        return self._session.consumer.committed(partition.address) == as_position(progress.committed)

    def _write_snapshot(self, number: int, copy: Changes) -> None:
        with closing(self._around.connect()) as client:
            write_snapshot(client, self.pipeline, number, copy, only_forwards=True)

    def _heed(self, session: Session, survey: Survey) -> None:
        """Measure the lag, and look for erasures and for a topic that changed under us."""
        if self._control.is_behind(survey.control_bounds):
            self._control.refresh()
        for number, partition in self.partitions.items():
            if partition.progress:
                with self._stopping(session, partition):
                    restore.check_topic(partition.progress.committed, survey.topic)
                    partition.lag = max(0, survey.bounds[number].end - session.consumer.position(partition.address))

    @contextmanager
    def _stopping(self, session: Session, partition: Partition) -> Iterator[None]:
        try:
            yield
        except PartitionStoppedError as error:
            log.error("%s", error.report(f"{self.name} partition {partition.address.partition}"))
            partition.stopped, partition.progress, partition.warm = error, None, None
            session.consumer.pause(partition.address)
