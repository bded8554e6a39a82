"""Writing, in transactions or not, on librdkafka."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import repeat
from queue import Empty, SimpleQueue
from typing import Any

import confluent_kafka
from confluent_kafka import TopicPartition

from stream.config import KafkaConfig
from stream.kafka.client import CALL_TIMEOUT_MS, Address, BrokerError, Messages, Position
from stream.kafka.confluent.library import CALL_TIMEOUT_S, broker_error, connection_settings, translated

_BY_KEY = -1
_SETTINGS = {
    "enable.idempotence": True,
    "partitioner": "murmur2",  # Java's. The default would put a key elsewhere.
    "message.max.bytes": 16 << 20,
    "message.timeout.ms": CALL_TIMEOUT_MS,
    "batch.size": 512 << 10,
    "linger.ms": 500,  # `confirm` flushes. The library spins while a batch that has lingered waits behind another.
    "retry.backoff.ms": 1,  # Back-to-back transactions retry routinely. Each further retry waits twice as long.
    "topic.metadata.refresh.fast.interval.ms": 50,
    # The queue never holds more than the caller's own batch, since `confirm` empties it.
    "queue.buffering.max.messages": 0,
    "queue.buffering.max.kbytes": (1 << 31) - 1,
}


class _Errands:
    """Calls on a thread that can be left behind: sending offsets can outlast its timeout when a broker restarts."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._outcomes: SimpleQueue[Exception | None] = SimpleQueue()
        self._unfinished = 0
        threading.Thread(target=self._run, name="offsets", daemon=True).start()

    def start(self, call: Callable[[], object]) -> None:
        self._unfinished += 1
        self._calls.put(call)

    def finish(self, timeout_s: float) -> None:
        while self._unfinished:
            try:
                error = self._outcomes.get(timeout=timeout_s)
            except Empty:
                raise BrokerError(f"Kafka: no answer about a transaction in {timeout_s:.0f} s") from None
            if error:
                raise error
            self._unfinished -= 1

    def close(self) -> None:
        self._calls.put(None)

    def _run(self) -> None:
        for call in iter(self._calls.get, None):
            try:
                call()
                self._outcomes.put(None)
            except Exception as error:
                self._outcomes.put(error)


class Producer:
    @translated()
    def __init__(self, config: KafkaConfig, transactional_id: str | None) -> None:
        failures: list[object] = []
        self._failures = failures
        self._topics: set[str] = set()
        self._open = False
        self._offsets: _Errands | None = None
        own: dict[str, Any]
        if transactional_id:
            # A delivery callback takes the GIL for each message, and here a lost message fails the commit anyway.
            own = {"transactional.id": transactional_id, "transaction.timeout.ms": 2 * CALL_TIMEOUT_MS}
        else:
            own = {"on_delivery": lambda error, _: failures.append(error), "delivery.report.only.error": True}
        self._producer: Any = confluent_kafka.Producer(connection_settings(config) | _SETTINGS | own)
        if transactional_id:
            try:
                self._producer.init_transactions(CALL_TIMEOUT_S)
            except BaseException:
                self.close()
                raise

    @translated()
    def begin(self) -> None:
        if not self._open:
            self._producer.begin_transaction()
        self._open = True

    def expect(self, more: bool) -> None:
        """The library enrols a partition only with its first message."""

    @translated()
    def send(self, messages: Messages) -> None:
        topic, keys, values, partition = messages
        if topic not in self._topics:
            # Left to itself, the library could take a second to look for the topic, and 30 to miss it.
            if error := self._producer.list_topics(topic, CALL_TIMEOUT_S).topics[topic].error:
                raise BrokerError(f"Kafka: can't write to {topic!r}: {error.str()}")
            self._topics.add(topic)
        places: Iterable[int] = repeat(_BY_KEY if partition is None else partition)
        if partition is None and not all(keys):
            places = [0 if key is None else _BY_KEY for key in keys]
        deque(map(self._producer.produce, repeat(topic), values, keys, places), maxlen=0)

    @translated()
    def confirm(self) -> None:
        if self._producer.flush(CALL_TIMEOUT_S):
            raise BrokerError(f"Kafka: messages were not acknowledged in {CALL_TIMEOUT_S:.0f} s")
        if self._failures:
            raise broker_error(self._failures[0])

    def send_offsets(self, offsets: Mapping[Address, Position], membership: object) -> None:
        """They travel beside the messages, and `commit` waits for them."""
        positions = [TopicPartition(*address, *position) for address, position in offsets.items()]
        self._offsets = self._offsets or _Errands()
        self._offsets.start(partial(self._producer.send_offsets_to_transaction, positions, membership, CALL_TIMEOUT_S))

    @translated()
    def commit(self) -> None:
        if self._offsets:
            self._offsets.finish(CALL_TIMEOUT_S)
        self._producer.commit_transaction(CALL_TIMEOUT_S)
        self._open = False

    def close(self) -> None:
        """The library's `close` waits for the broker without limit. The id's next holder ends an open transaction."""
        if self._offsets:
            self._offsets.close()
        if self._producer is not None:
            self._producer.purge(blocking=False)
            self._producer = None
