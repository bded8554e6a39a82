"""Topics and groups, through kafka-python under either client: these calls are rare, and topic ids must read alike."""

import functools
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, OffsetSpec
from kafka.structs import OffsetAndMetadata, TopicPartition

from stream.config import KafkaConfig
from stream.kafka.client import CALL_TIMEOUT_MS, Address, Bounds, BrokerError, Position, TopicInfo
from stream.kafka.connection_options import connection_options


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise BrokerError(f"Kafka: {error}") from error


class Admin:
    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._common = connection_options(config)

    @functools.cached_property
    def _admin(self) -> Any:
        return self._open(KafkaAdminClient)

    def _open(self, kind: Any, **settings: Any) -> Any:
        try:
            return kind(**self._common, **settings)
        except (errors.KafkaError, OSError) as error:
            raise BrokerError(f"can't connect to Kafka at {self._config.bootstrap}: {error}") from error

    @translated()
    def describe(self, topic: str) -> TopicInfo | None:
        (found,) = self._admin.describe_topics([topic])
        error = errors.for_code(found["error_code"])
        if error is errors.UnknownTopicOrPartitionError:
            return None
        if error is not errors.NoError:
            raise error(topic)
        return TopicInfo(str(found.get("topic_id") or ""), len(found["partitions"]))

    @translated()
    def bounds(self, topic: str) -> list[Bounds]:
        info = self.describe(topic)
        partitions = [TopicPartition(topic, number) for number in range(info.partitions if info else 0)]
        starts, ends = (
            self._admin.list_partition_offsets(dict.fromkeys(partitions, edge), "read_committed")
            for edge in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
        )
        return [Bounds(starts[partition].offset, ends[partition].offset) for partition in partitions]

    @translated()
    def create(self, topic: str, partitions: int, settings: Mapping[str, str] | None = None) -> None:
        # Looking first spares the right to create, where an operator has made the topic.
        if self.describe(topic) is None:
            with suppress(errors.TopicAlreadyExistsError):
                self._admin.create_topics({topic: {"num_partitions": partitions, "configs": dict(settings or {})}})
            self._admin.wait_for_topics([topic])

    @translated()
    def widen(self, topic: str, partitions: int) -> None:
        if len(self.bounds(topic)) < partitions:
            self._admin.create_partitions({topic: partitions})

    @translated()
    def settings(self, topic: str) -> dict[str, str]:
        found = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")["topic"][topic]
        return {name: setting["value"] for name, setting in found.items()}

    @translated()
    def trim(self, address: Address, offset: int) -> None:
        self._admin.delete_records({TopicPartition(*address): offset})

    @translated()
    def has_members(self, group: str) -> bool:
        for _ in range(CALL_TIMEOUT_MS // 200):
            # A new cluster elects its first coordinator only when asked for one, and the admin client doesn't wait.
            with suppress(errors.CoordinatorNotAvailableError):
                found = self._admin.describe_groups([group])[group]
                if not found["error"] or errors.GroupIdNotFoundError.__name__ in found["error"]:
                    return bool(found["members"])
            time.sleep(0.2)
        raise BrokerError(f"Kafka: can't describe the group {group}: check that this user may")

    @translated()
    def set_offsets(self, group: str, offsets: Mapping[Address, Position]) -> None:
        for error in self._admin.alter_group_offsets(group, as_offsets(offsets)).values():
            if error is not errors.NoError:
                raise error(f"can't set the offsets of {group}")

    def close(self) -> None:
        if admin := self.__dict__.pop("_admin", None):
            admin.close()


def as_offsets(offsets: Mapping[Address, Position]) -> dict[Any, Any]:
    return {TopicPartition(*address): OffsetAndMetadata(*position, -1) for address, position in offsets.items()}
