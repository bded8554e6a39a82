"""One input partition, as long as a worker owns it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from stream.kafka.client import Address
from stream.records import Lookups, Outputs, Records
from stream.service.checkpoints import Checkpointer
from stream.service.control import ControlLog, Erased
from stream.service.directory import overlay
from stream.service.restore import check_replayed
from stream.service.snapshots import Snapshotter
from stream.service.stops import PartitionStoppedError
from stream.task import Stamp, Task


@dataclass
class Counts:
    """Of committed work only."""

    events: int = 0
    predictions: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    alarms: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)

    def add(self, outputs: Outputs) -> None:
        self.events += outputs.accepted
        self.predictions += outputs.prediction_count
        if outputs.rejected:
            self.rejected.update(rejection.reason for rejection in outputs.rejected)
        if outputs.alarms or outputs.skipped:
            self.alarms.update(outputs.alarms)
            self.skipped.update(outputs.skipped)


@dataclass
class Work:
    """What a task has done, and Kafka has yet to hear of."""

    outputs: list[Outputs] = field(default_factory=list)
    erased: list[Erased] = field(default_factory=list)
    lookups: Lookups = field(default_factory=dict)


@dataclass
class Progress:
    """A task, and how it stands to what Kafka has committed."""

    partition: int
    task: Task
    committed: Stamp
    replaying: bool = True
    unpublished: Lookups = field(default_factory=dict)
    """From the task's work since `committed`, or from its replay. They wait until Kafka proves to have that work."""

    def __post_init__(self) -> None:
        self._restored_at = self.task.stamp.count

    @property
    def share_restored(self) -> float:
        owed = self.committed.count - self._restored_at
        return min(1.0, (self.task.stamp.count - self._restored_at) / owed) if self.replaying and owed > 0 else 1.0

    def advance(self, records: Records, position: Callable[[], int], control: ControlLog) -> Work:
        """Take in a poll's records. Those that were committed before are learned again in silence."""
        work = Work()
        if self.replaying:
            known = records.before(self.committed.offset)
            self._learn(known, position, self._past_erasures(control), Work(lookups=self.unpublished))
            records = records[len(known) :]
            if position() < self.committed.offset:
                return work
            self.task.skip_to(self.committed.offset)
            check_replayed(self.task.stamp, self.committed)
            self.replaying, work.lookups, self.unpublished = False, self.unpublished, {}
        self._learn(records, position, self._requested_erasures(control), work)
        return work

    def _past_erasures(self, control: ControlLog) -> Iterator[tuple[int, str]]:
        for number in range(self.task.stamp.erasures, self.committed.erasures):
            yield control.erased_at[self.committed.lineage, self.partition, number], control.erasures[number].key

    def _requested_erasures(self, control: ControlLog) -> Iterator[tuple[int, str]]:
        for request in control.erasures[self.task.stamp.erasures :]:
            fits = request.topic_id == self.committed.topic_id and self.partition < len(request.ends)
            yield request.ends[self.partition] if fits else 0, request.key

    def knows_its_erasures(self, control: ControlLog) -> bool:
        numbers = range(self.task.stamp.erasures, self.committed.erasures)
        logged = all((self.committed.lineage, self.partition, number) in control.erased_at for number in numbers)
        return logged and len(control.erasures) >= self.committed.erasures

    def _learn(self, records: Records, position: Callable[[], int], due: Iterator[tuple[int, str]], work: Work) -> None:
        def keep(outputs: Outputs) -> None:
            work.outputs.append(outputs)
            overlay(work.lookups, self.task.pipeline.lookups(outputs))

        for offset, key in due:
            if position() < offset:
                break
            if earlier := records.before(offset):
                keep(self.task.process(earlier))
                records = records[len(earlier) :]
            stamp = self.task.stamp
            work.erased.append(Erased(stamp.lineage, self.partition, stamp.erasures, stamp.offset))
            keep(self.task.erase(key))
        if records:
            keep(self.task.process(records))


@dataclass
class Partition:
    address: Address
    checkpoints: Checkpointer
    snapshots: Snapshotter
    progress: Progress | None = None
    """None until it is restored, and whenever what Kafka holds is in doubt."""
    warm: Progress | None = None
    """That from before the doubt. Its task is used again only if its stamp proves equal to Kafka's."""
    stopped: PartitionStoppedError | None = None
    waiting_since: float | None = None
    retry_at: float = 0.0
    held: bool = False
    """Paused because Redis has been away too long."""
    homed: set[str] = field(default_factory=set)
    """Keys that are known to arrive on no other partition."""
    lag: int = 0
    active_at: float = 0.0
    """When it last committed a record, or else was taken on."""
    counts: Counts = field(default_factory=Counts)

    @property
    def live(self) -> Progress | None:
        return None if self.progress is None or self.progress.replaying else self.progress

    def doubt(self) -> None:
        if self.progress:
            self.warm, self.progress = self.progress, None
        self.held, self.retry_at = False, 0.0
