"""The client interface on kafka-python, with guards where that library's defaults would break exactly-once."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from operator import itemgetter
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, errors
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.structs import MemberState, TopicPartition

from stream.kafka.admin import Admin, as_offsets, translated
from stream.kafka.client import CALL_TIMEOUT_MS, Address, BrokerError, Messages, Polled, Position
from stream.kafka.placement import partition_of
from stream.kafka.poll_size import PollSize
from stream.records import Records

_JOIN_POLL_MS = 3000


class KafkaPythonClient(Admin):
    @translated()
    def member(self, group: str, topic: str) -> "_Member":
        return _Member(self._consumer(group), topic)

    @translated()
    def reader(self, addresses: Sequence[Address], group: str | None = None) -> "_Reader":
        consumer = self._consumer(group)
        consumer.assign([TopicPartition(*address) for address in addresses])
        _park(consumer, consumer.assignment())
        return _Reader(consumer)

    def _consumer(self, group: str | None) -> Any:
        return self._open(
            KafkaConsumer,
            group_id=group,
            enable_auto_commit=False,
            isolation_level="read_committed",
            auto_offset_reset="none",
            allow_auto_create_topics=False,
            # Eager: the cooperative assignor keeps claiming partitions that it has lost.
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            session_timeout_ms=int(1000 * self._config.session_timeout_s),
            heartbeat_interval_ms=300,  # Members hear of a rebalance only through heartbeats.
            max_poll_records=self._config.batch_records,
            fetch_max_wait_ms=100,  # A partition that resumes waits for the fetch in flight.
            retry_backoff_ms=20,
            metrics_enabled=False,
        )

    @translated()
    def producer(self, transactional_id: str | None = None) -> "_Producer":
        producer = _Producer(
            self._open(
                KafkaProducer,
                transactional_id=transactional_id,
                transaction_timeout_ms=2 * CALL_TIMEOUT_MS,
                max_block_ms=CALL_TIMEOUT_MS,
                allow_auto_create_topics=False,
                max_request_size=16 << 20,
                batch_size=512 << 10,
                linger_ms=50,  # `confirm` flushes, so this delays nothing.
                retry_backoff_ms=2,  # Back-to-back transactions retry routinely, and each retry sleeps this long.
                metrics_enabled=False,
            )
        )
        if transactional_id:
            producer.fence()
        return producer


def _park(consumer: Any, partitions: Any) -> None:
    """Pause at a dummy offset, or the library would look up a position of its own and fetch from there."""
    for partition in partitions:
        consumer.pause(partition)
        consumer.seek(partition, 0)


class _Reader:
    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self._size = PollSize(consumer.config["max_poll_records"])

    @translated()
    def poll(self, timeout_s: float) -> Polled:
        consumer, most = self._consumer, self._size.records
        try:
            # Given buffered records, `poll` fetches ahead at once, and what arrives later waits a whole extra turn.
            fetched = consumer._fetcher.fetched_records(most)[0] or consumer.poll(1000 * timeout_s, most)
        except errors.OffsetOutOfRangeError as error:
            self._consumer.pause(*error.args[0])
            return Polled(out_of_range=[Address(*partition) for partition in error.args[0]])
        batches = [_as_records(partition, messages) for partition, messages in fetched.items()]
        self._size.learn(batches)
        return Polled(batches)

    @translated()
    def read_from(self, address: Address, offset: int) -> None:
        self._consumer.seek(TopicPartition(*address), offset)
        self._consumer.resume(TopicPartition(*address))

    @translated()
    def pause(self, address: Address) -> None:
        self._consumer.pause(TopicPartition(*address))

    @translated()
    def position(self, address: Address) -> int:
        # We always seek, so it is known. The public method would pay for a trip to the I/O thread.
        return int(self._consumer._subscription.position(TopicPartition(*address)).offset)

    @translated()
    def caught_up(self, address: Address) -> bool:
        end = self._consumer.highwater(TopicPartition(*address))
        return end is not None and self.position(address) >= end

    @translated()
    def committed(self, address: Address) -> Position | None:
        try:
            found = self._consumer.committed(TopicPartition(*address), metadata=True, timeout_ms=CALL_TIMEOUT_MS)
        except errors.KafkaTimeoutError:
            raise BrokerError(
                f"Kafka: no settled offset for {address.topic!r} in {CALL_TIMEOUT_MS // 1000} s. If this repeats "
                "while the brokers are up, see 'A hanging transaction' in docs/recovery.md"
            ) from None
        # confluent-kafka commits a note with the zero that ends it in C.
        return None if found is None else Position(found.offset, (found.metadata or "").removesuffix("\0"))

    def close(self) -> None:
        with suppress(errors.KafkaError, OSError):
            self._consumer.close(autocommit=False, timeout_ms=2000)


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the library's I/O thread, where blocking calls fail, so it only notes what happened."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self.settled = False
        self.news: list[int] | None = None

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.settled = False

    def on_partitions_assigned(self, assigned: Any) -> None:
        _park(self._consumer, assigned)
        self.settled, self.news = True, sorted(partition.partition for partition in assigned)


class _Member(_Reader):
    def __init__(self, consumer: Any, topic: str) -> None:
        super().__init__(consumer)
        self._rebalances = _Rebalances(consumer)
        consumer.subscribe([topic], listener=self._rebalances)

    @translated()
    def poll(self, timeout_s: float) -> Polled:
        if self._rebalances.settled:
            polled = super().poll(timeout_s)
        else:
            # A join that ends between polls is thrown away, so short polls could rejoin for ever.
            self._consumer._coordinator.poll(timeout_ms=_JOIN_POLL_MS)
            polled = Polled()
        # Taken now, not at commit: after an eviction it would read generation -1, which the broker doesn't fence.
        membership = self._consumer.group_metadata()
        stable = membership.state == MemberState.STABLE and membership.generation_id > 0 and membership.member_id
        if not (stable and self._rebalances.settled):
            self._rebalances.settled = False
            self._consumer._coordinator.request_rejoin()  # Records dropped here are read again after the rebalance.
            return Polled()
        assigned, self._rebalances.news = self._rebalances.news, None
        if assigned is not None:
            return Polled(membership=membership, assigned=assigned)
        return polled._replace(membership=membership)


def _as_records(partition: Any, messages: list[Any]) -> Records:
    _, _, _, offsets, times_ms, _, keys, values, *_ = zip(*messages, strict=True)
    if None in values:
        values = tuple(value or b"" for value in values)
    return Records(partition.topic, partition.partition, offsets, keys, times_ms, values, bytes(len(values)))


class _Producer:
    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self._unconfirmed: list[Any] = []
        self._written: set[Any] = set()
        self._open = False

    def fence(self) -> None:
        try:
            self._producer.init_transactions()
        except BaseException:
            self.close()
            raise

    @translated()
    def begin(self) -> None:
        if not self._open:
            self._producer.begin_transaction()
        self._open = True

    @translated()
    def expect(self, more: bool) -> None:
        likely, self._written = self._written, set()
        if more and not self._open:
            self.begin()
            self._enrol(likely)
            self._producer._sender.wakeup()
        elif self._open and not more:
            self.commit()

    def _enrol(self, partitions: Iterable[Any]) -> None:
        """All in one request. Left to `send`, the first would go alone."""
        for partition in partitions:
            self._producer._transaction_manager.maybe_add_partition_to_transaction(partition)

    @translated()
    def send(self, messages: Messages) -> None:
        topic, keys, values, partition = messages
        count = len(self._producer.partitions_for(topic))
        places = list(map(partition_of, keys, repeat(count))) if partition is None else [partition] * len(keys)
        targets = {place: TopicPartition(topic, place) for place in set(places)}
        if self._open:
            self._written.update(targets.values())
            self._enrol(targets.values())
        # The library's `send` spends as long on checking each message as on adding it to a batch.
        append, now_ms = self._producer._accumulator.append, int(1000 * time.time())
        appended = map(append, map(targets.get, places), repeat(now_ms), keys, values, repeat(()))
        self._unconfirmed += map(itemgetter(0), appended)
        self._producer._sender.wakeup()

    @translated()
    def confirm(self) -> None:
        # A batch that failed or expired doesn't always fail the commit, so each send is checked.
        if self._unconfirmed:
            self._producer.flush(CALL_TIMEOUT_MS / 1000)
        sent, self._unconfirmed = self._unconfirmed, []
        for future in sent:
            if not future.succeeded():
                future.get(CALL_TIMEOUT_MS / 1000)

    @translated()
    def send_offsets(self, offsets: Mapping[Address, Position], membership: object) -> None:
        self.confirm()  # After a failed batch the library may start a new epoch, where the offsets would commit alone.
        self._await(self._producer._transaction_manager.send_offsets_to_transaction(as_offsets(offsets), membership))

    @translated()
    def commit(self) -> None:
        self._await(self._producer._transaction_manager.begin_commit())
        self._open = False

    def _await(self, request: Any) -> None:
        """What the library's own methods do with such a request, except that they would wait for ever."""
        self._producer._sender.wakeup()
        if not request.wait(CALL_TIMEOUT_MS):
            raise BrokerError(f"Kafka: no answer about a transaction in {CALL_TIMEOUT_MS // 1000} s")

    def close(self) -> None:
        try:
            self._producer.close(timeout=0)
        except errors.KafkaError:
            self._producer._sender.force_close()  # `close` gives up before this step if messages are unsent.
            self._producer._closed = True
