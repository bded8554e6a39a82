"""The load and the reader. Both use librdkafka, to leave the cores to the contender."""

import time
from collections.abc import Iterable, Iterator

import confluent_kafka
from confluent_kafka import Consumer, IsolationLevel, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from confluent_kafka.cimpl import NewTopic

from benchmarks.commands import Trial
from benchmarks.contender import STALL_S, Contender
from benchmarks.job import Message

_OPEN_WITHIN_S = 20


class Topics:
    def __init__(self, bootstrap: str) -> None:
        self.bootstrap = bootstrap
        self._admin = self._connect()

    def _connect(self) -> AdminClient:
        return AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 3})

    def create(self, topic: str, partitions: int) -> None:
        self._admin.create_topics([NewTopic(topic, partitions)])[topic].result()
        deadline = time.monotonic() + _OPEN_WITHIN_S
        while True:
            try:
                self._ends(topic, partitions)
                return
            except confluent_kafka.KafkaException:  # Its partitions have no leader yet.
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
                self._admin = self._connect()  # The old client may remember that.

    def delete(self, name: str) -> None:
        """Every topic that has this name in its own, as Quix's changelog has its group's."""
        if spent := [topic for topic in self._admin.list_topics(timeout=STALL_S).topics if name in topic]:
            for deleted in self._admin.delete_topics(spent).values():
                deleted.result()

    def committed_ends(self, trial: Trial) -> tuple[int, ...]:
        """For each partition of the outputs. Commit markers take offsets too."""
        return self._ends(trial.output_topic, trial.job.partitions)

    def _ends(self, topic: str, count: int) -> tuple[int, ...]:
        partitions = [TopicPartition(topic, number) for number in range(count)]
        wanted = dict.fromkeys(partitions, OffsetSpec.latest())
        found = self._admin.list_offsets(wanted, isolation_level=IsolationLevel.READ_COMMITTED)
        return tuple(found[partition].result().offset for partition in partitions)


class Load:
    def __init__(self, bootstrap: str, topic: str, linger_ms: int = 20, held: bool = False) -> None:
        """What is `held` stays in a transaction, unseen until `release`."""
        self.topic = topic
        self.producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "enable.idempotence": True,
                "linger.ms": linger_ms,
                "partitioner": "murmur2_random",
                "queue.buffering.max.messages": 0,
                "delivery.report.only.error": True,
                "log_level": 3,
                **({"transactional.id": f"{topic}-load", "transaction.timeout.ms": 600_000} if held else {}),
            }
        )
        if held:
            self.producer.init_transactions(STALL_S)
            self.producer.begin_transaction()

    def send(self, messages: Iterable[Message]) -> None:
        produce, topic = self.producer.produce, self.topic
        for key, value in messages:
            produce(topic, value, key)
        if unsent := self.producer.flush(STALL_S):
            raise TimeoutError(f"the broker did not take {unsent} messages")

    def release(self) -> None:
        self.producer.commit_transaction(STALL_S)


class Reader:
    """Reads a contender's committed outputs."""

    def __init__(self, trial: Trial, contender: Contender) -> None:
        self.contender = contender
        self.consumer = Consumer(
            {
                "bootstrap.servers": trial.bootstrap,
                "group.id": f"{trial.name}-reader",
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "fetch.queue.backoff.ms": 1,
            }
        )
        self.consumer.assign([TopicPartition(trial.output_topic, number, 0) for number in range(trial.job.partitions)])

    def read(self, count: int) -> Iterator[list[confluent_kafka.Message]]:
        """The next `count` outputs, in batches, each as soon as it arrives."""
        arrived_at = time.monotonic()
        while count > 0:
            if (first := self.consumer.poll(0.25)) is None:
                self.contender.check_running()
                if time.monotonic() - arrived_at > STALL_S:
                    raise self.contender.failure(f"stalled with {count:,} outputs to go")
                continue
            batch = [first, *self.consumer.consume(10_000, 0)]
            count, arrived_at = count - len(batch), time.monotonic()
            yield batch
        if count:
            raise self.contender.failure("gave more outputs than events")

    def close(self) -> None:
        self.consumer.close()


def committed_outputs(trial: Trial) -> Iterator[confluent_kafka.Message]:
    """All of them, once the contender has gone."""
    settings = {"enable.auto.commit": False, "enable.partition.eof": True, "fetch.queue.backoff.ms": 1}
    consumer = Consumer(
        {"bootstrap.servers": trial.bootstrap, "group.id": "count", "fetch.wait.max.ms": 10, **settings}
    )
    unread = set(range(trial.job.partitions))
    consumer.assign([TopicPartition(trial.output_topic, number, 0) for number in unread])
    while unread:
        for output in consumer.consume(10_000, 0.05):
            if (error := output.error()) is None:
                yield output
            elif error.code() == confluent_kafka.KafkaError._PARTITION_EOF:
                unread.discard(output.partition())
            else:
                raise confluent_kafka.KafkaException(error)
    consumer.close()


def warm_broker(topics: Topics, seconds: float) -> None:
    """Run transactions until Java has compiled their path, or the first contender would meet a slower broker."""
    topic, count = "warm-up", 4
    topics.create(topic, count)
    common = {"bootstrap.servers": topics.bootstrap, "log_level": 3}
    producer = Producer({**common, "transactional.id": topic, "retry.backoff.ms": 2})
    consumer = Consumer({**common, "group.id": topic, "enable.auto.commit": False})
    partitions = [TopicPartition(topic, number, 0) for number in range(count)]
    consumer.assign(partitions)
    producer.init_transactions(STALL_S)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        producer.begin_transaction()
        for number in range(200):
            producer.produce(topic, bytes(200), partition=number % count)
        producer.send_offsets_to_transaction(partitions, consumer.consumer_group_metadata(), STALL_S)
        producer.commit_transaction(STALL_S)
        consumer.consume(1000, 0)
    consumer.close()
