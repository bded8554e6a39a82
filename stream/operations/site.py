"""One pipeline's state on its servers, seen from outside the service."""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import TypeVar

from state.checkpoint import Checkpoint
from state.errors import CheckpointError, DriftlineError, StoreConflictError
from stream.config import Config, PipelineConfig
from stream.kafka.client import Address, Client
from stream.service.commit import stamp_of
from stream.service.control import ControlLog, Erasure
from stream.service.redis_connection import connect_redis, task_store
from stream.service.route import task_topic
from stream.service.snapshots import read_snapshot
from stream.service.stops import PartitionStoppedError
from stream.task import Stamp

Result = TypeVar("Result")
_READ_TRIES = 5


class Site:
    def __init__(self, config: Config, pipeline: PipelineConfig, client: Client) -> None:
        self.config, self.pipeline, self.client = config, pipeline, client
        self.redis = connect_redis(config.redis)
        self.control = ControlLog(client, pipeline)
        self.control.refresh()

    @property
    def sequenced(self) -> bool:
        return self.control.route is not None and self.control.route.sequenced

    @property
    def slots(self) -> range:
        """Every partition number that may have state."""
        return range(len(self.client.bounds(self.pipeline.own_topic("snapshots"))))

    def stored(self, read: Callable[[Checkpoint], Result], damage: list[str] | None = None) -> dict[int, Result]:
        """Each partition's checkpoint, or else its snapshot. With `damage`, unreadable ones are noted and skipped."""
        found = {}
        for number in self.slots:
            for fetch in (self._from_redis, self._from_snapshot):
                try:
                    result = fetch(number, read)
                except CheckpointError as error:
                    if damage is None:
                        raise CheckpointError(f"partition {number}: {error}") from None
                    damage.append(f"Partition {number} has unreadable state, which will be replaced: {error}.")
                    continue
                if result is not None:
                    found[number] = result
                    break
        return found

    def _from_redis(self, number: int, read: Callable[[Checkpoint], Result]) -> Result | None:
        store = task_store(self.redis, self.config.redis, self.pipeline, number)
        for _ in range(_READ_TRIES):
            with suppress(StoreConflictError):
                checkpoint = store.load()
                return read(checkpoint) if checkpoint else None
        return self._from_snapshot(number, read)  # The service replaces this checkpoint faster than it can be read.

    def _from_snapshot(self, number: int, read: Callable[[Checkpoint], Result]) -> Result | None:
        checkpoint = read_snapshot(self.client, self.pipeline, number)
        return read(checkpoint) if checkpoint else None

    def committed(self, group: str, topic: str) -> dict[int, Stamp]:
        """The group's stamps that belong to the topic as it is now."""
        info, stamps = self.client.describe(topic), {}
        if info is None:
            return {}
        addresses = [Address(topic, number) for number in range(info.partitions)]
        with closing(self.client.reader(addresses, group)) as reader:
            for address in addresses:
                with suppress(PartitionStoppedError):
                    if (position := reader.committed(address)) and stamp_of(position).topic_id == info.id:
                        stamps[address.partition] = stamp_of(position)
        return stamps

    def require_stopped(self) -> None:
        if any(map(self.client.has_members, (self.pipeline.group, self.pipeline.sequencer_group))):
            raise DriftlineError(
                f"{self.pipeline.name} is running. Stop every worker first; a killed one takes seconds to leave."
            )

    def request_erasure(self, key: str) -> None:
        topic = task_topic(self.pipeline, self.sequenced)
        info = self.client.describe(topic)
        if self.control.route is None or info is None:
            raise DriftlineError(f"{self.pipeline.name} has never run on {self.pipeline.topic!r}: nothing to erase.")
        self.control.append(Erasure(key, info.id, [end for _, end in self.client.bounds(topic)]))
