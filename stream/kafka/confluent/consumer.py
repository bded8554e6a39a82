"""Reading, and belonging to a group, on librdkafka."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from stream.config import KafkaConfig
from stream.kafka import client
from stream.kafka.client import Address, BrokerError, Polled, Position
from stream.kafka.confluent.library import CALL_TIMEOUT_S, broker_error, connection_settings, translated
from stream.kafka.kafka_python import KafkaPythonClient
from stream.kafka.poll_size import MAX_POLL_BYTES, PollSize
from stream.records import Records

_NO_GROUP = "driftline.reader"
"""The library insists on a name, though nothing joins it or commits to it."""
_MEMBERSHIP_HEAD = struct.Struct("=7si")


def _open(config: KafkaConfig, group: str) -> Any:
    return Consumer(
        connection_settings(config)
        | {
            "group.id": group,
            "group.protocol": "classic",
            "partition.assignment.strategy": "roundrobin",  # Eager, and as kafka-python's, so a group can mix them.
            "session.timeout.ms": int(1000 * config.session_timeout_s),
            "heartbeat.interval.ms": 300,  # Members hear of a rebalance only through heartbeats.
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "isolation.level": "read_committed",
            "auto.offset.reset": "error",
            "check.crcs": True,
            "fetch.wait.max.ms": 100,  # A partition that resumes waits for the fetch in flight.
            "fetch.max.bytes": 2 * MAX_POLL_BYTES,
            "queued.max.messages.kbytes": 2 * MAX_POLL_BYTES >> 10,
            "queued.min.messages": 2 * config.batch_records,
            "fetch.queue.backoff.ms": 5,  # By default, a full queue stops fetching for a second.
            "fetch.error.backoff.ms": 50,
            "retry.backoff.ms": 20,
        }
    )


class Reader:
    """A paused partition is unassigned. The library's own pause would need a seek, which fails after a bad offset."""

    @translated()
    def __init__(self, config: KafkaConfig, group: str | None) -> None:
        self._config, self._group_id = config, group
        self._consumer = _open(config, group or _NO_GROUP)
        self._offsets: client.Consumer | None = None
        self._size = PollSize(config.batch_records)
        self._reading: set[Address] = set()
        self._known: dict[Address, int] = {}
        """Where each partition was started or paused. The library has a position only once it has read on."""

    @translated()
    def poll(self, timeout_s: float) -> Polled:
        # Asked for many with a timeout, the library would wait for them all.
        messages = self._consumer.consume(1, timeout_s)
        if not messages:
            return Polled()
        if self._size.records > 1:
            messages += self._consumer.consume(self._size.records - 1, 0)
        lost: list[Address] = []
        if any(map(Message.error, messages)):
            lost = self._out_of_range([message for message in messages if message.error()])
            messages = [message for message in messages if not message.error()]
        batches = _as_batches(messages)
        self._size.learn(batches)
        return Polled(batches, out_of_range=lost)

    def _out_of_range(self, failures: list[Any]) -> list[Address]:
        lost = []
        for failure in failures:
            code = failure.error().code()
            if code == KafkaError._AUTO_OFFSET_RESET:
                if (address := Address(failure.topic(), failure.partition())) in self._reading:
                    lost.append(address)
                    self.pause(address)
            elif code != KafkaError.GROUP_AUTHORIZATION_FAILED or self._group_id:
                raise broker_error(failure.error())
        return lost

    @translated()
    def read_from(self, address: Address, offset: int) -> None:
        self.pause(address)
        if address not in self._known:
            self._consumer.list_topics(address.topic, CALL_TIMEOUT_S)  # Or it could take a second to find the leader.
        self._consumer.incremental_assign([TopicPartition(*address, offset)])
        self._reading.add(address)
        self._known[address] = offset

    @translated()
    def pause(self, address: Address) -> None:
        if address in self._reading:
            self._known[address] = self.position(address)
            self._consumer.incremental_unassign([TopicPartition(*address)])
            self._reading.remove(address)

    @translated()
    def position(self, address: Address) -> int:
        read_to = self._consumer.position([TopicPartition(*address)])[0].offset if address in self._reading else 0
        return max(self._known.get(address, 0), int(read_to))

    @translated()
    def caught_up(self, address: Address) -> bool:
        _, end = self._consumer.get_watermark_offsets(TopicPartition(*address), cached=True)
        return bool(0 <= end <= self.position(address))

    def committed(self, address: Address) -> Position | None:
        """Asked of kafka-python. This library reads on past the end of a note that it didn't write itself."""
        self._offsets = self._offsets or KafkaPythonClient(self._config).reader([address], self._group_id)
        return self._offsets.committed(address)

    def close(self) -> None:
        if self._offsets:
            self._offsets.close()
        with suppress(KafkaException):
            self._consumer.close()


class Member(Reader):
    """A second handle belongs to the group and reads nothing, so no rebalance can move the reader's offsets."""

    @translated()
    def __init__(self, config: KafkaConfig, group: str, topic: str) -> None:
        super().__init__(config, group)
        self._membership: bytes | None = None
        self._news: list[int] | None = None
        self._group = _open(config, group)
        self._group.subscribe([topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked)

    def _assigned(self, group: Any, partitions: list[Any]) -> None:
        # Taken with the partitions, and before the library may rejoin: a later copy could be of a later generation.
        self._membership = group.consumer_group_metadata()
        self._news = sorted(partition.partition for partition in partitions)
        group.assign([])

    def _revoked(self, group: Any, partitions: list[Any]) -> None:
        self._membership = self._news = None

    @translated()
    def poll(self, timeout_s: float) -> Polled:
        polled = super().poll(timeout_s) if self._membership else Polled()
        # The callbacks run here, so a rebalance waits for the commit of the last poll's work.
        if failures := self._group.consume(1, 0 if self._membership else timeout_s):
            raise broker_error(failures[0].error())
        if self._membership is None:
            return Polled()  # Records dropped here are read again after the rebalance.
        if self._news is None:
            return Polled(polled.batches, self._membership, None, polled.out_of_range)
        if not _is_fenced(self._membership):
            raise BrokerError("Kafka: evicted from the group while joining it")
        for address in list(self._reading):
            self.pause(address)
        assigned, self._news = self._news, None
        return Polled(membership=self._membership, assigned=assigned)

    def close(self) -> None:
        with suppress(KafkaException):
            self._group.close()
        super().close()


def _is_fenced(membership: bytes) -> bool:
    """An evicted member has generation -1, which the broker doesn't check. The library shows it only serialised."""
    layout, generation = _MEMBERSHIP_HEAD.unpack_from(membership)
    if layout != b"CGMDv2:":
        raise RuntimeError("this version of confluent-kafka writes its group metadata in an unknown layout")
    return bool(generation > 0)


def _as_batches(messages: Sequence[Any]) -> list[Records]:
    """Messages come in runs, one for each partition of each fetch."""
    runs: dict[tuple[Any, Any], list[list[Any]]] = {}
    for topic, of_topic in groupby(messages, Message.topic):
        for partition, run in groupby(of_topic, Message.partition):
            runs.setdefault((topic, partition), []).append(list(run))
    return [_as_records(*address, list(chain.from_iterable(held))) for address, held in runs.items()]


def _as_records(topic: str, partition: int, messages: list[Any]) -> Records:
    offsets: list[Any] = list(map(Message.offset, messages))
    values: list[Any] = list(map(Message.value, messages))
    if not all(values):
        values = [value or b"" for value in values]
    keys, times_ms = list(map(Message.key, messages)), list(map(itemgetter(1), map(Message.timestamp, messages)))
    return Records(topic, partition, offsets, keys, times_ms, values, bytes(len(values)))
