"""One input partition, as long as a worker owns it."""

from collections import Counter
from dataclasses import dataclass, field

from stream.kafka.client import Address
from stream.records import Outputs, Records
from stream.service.checkpoints import Checkpointer
from stream.service.restore import PartitionStoppedError, check_replayed
from stream.task import Stamp, Task


@dataclass
class Counts:
    """Of committed work only."""

    events: int = 0
    predictions: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    alarms: Counter[str] = field(default_factory=Counter)

    def add(self, outputs: Outputs) -> None:
        self.events += outputs.accepted
        self.predictions += len(outputs.predictions)
        self.rejected.update(rejection.reason for rejection in outputs.rejected)
        self.alarms.update(outputs.alarms)


@dataclass
class Partition:
    address: Address
    checkpoints: Checkpointer
    task: Task | None = None
    committed: Stamp | None = None
    """What Kafka holds. None until that has been read, and whenever it is in doubt."""
    replaying: bool = False
    stopped: PartitionStoppedError | None = None
    retry_at: float = 0.0
    lag: int = 0
    counts: Counts = field(default_factory=Counts)

    @property
    def live(self) -> bool:
        return self.committed is not None and not self.replaying

    def replay(self, records: Records) -> Records:
        """Silently learn again what was committed after the checkpoint. Returns the records that lie beyond."""
        assert self.task is not None
        assert self.committed is not None
        known = records.before(self.committed.offset)
        self.task.process(known)
        return records[len(known) :]

    def go_live(self) -> None:
        assert self.task is not None
        assert self.committed is not None
        check_replayed(self.task.stamp, self.committed)
        self.replaying = False
