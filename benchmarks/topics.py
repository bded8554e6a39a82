"""The load and the reader. Both use librdkafka, to leave the cores to the contender."""

import time
from collections.abc import Iterable, Iterator
from typing import Self

import confluent_kafka
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from benchmarks.contender import Contender
from benchmarks.job import Message, ServiceTrial

PARTITIONS = 4
STALL_S = 180  # Long enough for a first compile.


def create_topics(trial: ServiceTrial) -> None:
    admin = AdminClient({"bootstrap.servers": trial.bootstrap, "log_level": 3})
    stamped_by_broker = {"message.timestamp.type": "LogAppendTime"}
    topics = [NewTopic(trial.name, PARTITIONS), NewTopic(trial.output_topic, PARTITIONS, config=stamped_by_broker)]
    for created in admin.create_topics(topics).values():
        created.result()


class Load:
    def __init__(self, trial: ServiceTrial, linger_ms: int) -> None:
        self.topic = trial.name
        self.producer = Producer(
            {
                "bootstrap.servers": trial.bootstrap,
                "enable.idempotence": True,
                "linger.ms": linger_ms,
                "partitioner": "murmur2_random",
                "queue.buffering.max.messages": 0,
                "delivery.report.only.error": True,
            }
        )

    def send(self, messages: Iterable[Message]) -> None:
        for key, value in messages:
            self.producer.produce(self.topic, value, key)
        if unsent := self.producer.flush(STALL_S):
            raise TimeoutError(f"the broker did not take {unsent} messages")


class Reader:
    """Reads a contender's committed outputs."""

    def __init__(self, trial: ServiceTrial, contender: Contender) -> None:
        self.contender = contender
        self.partitions = [
            TopicPartition(trial.output_topic, number, confluent_kafka.OFFSET_BEGINNING) for number in range(PARTITIONS)
        ]
        self.consumer = Consumer(
            {
                "bootstrap.servers": trial.bootstrap,
                "group.id": f"{trial.name}-reader",
                "enable.auto.commit": False,
                "isolation.level": "read_committed",
                "fetch.queue.backoff.ms": 10,
            }
        )

    def wait_for_offsets(self, count: int) -> None:
        """Wait, fetching nothing, until the topic is about this long. Commit markers take offsets too."""
        length, grew_at = 0, time.monotonic()
        while length < count:
            time.sleep(0.25)
            latest = sum(self.consumer.get_watermark_offsets(partition, STALL_S)[1] for partition in self.partitions)
            if latest > length:
                length, grew_at = latest, time.monotonic()
            self._check_progress(grew_at, length, count)

    def read(self, count: int) -> Iterator[confluent_kafka.Message]:
        """The next `count` outputs."""
        if not self.consumer.assignment():
            self.consumer.assign(self.partitions)
        for done in range(count):
            waiting_since = time.monotonic()
            while (output := self.consumer.poll(0.25)) is None:
                self._check_progress(waiting_since, done, count)
            if error := output.error():
                raise confluent_kafka.KafkaException(error)
            yield output

    def check_finished(self) -> None:
        if self.consumer.poll(0.25) is not None:
            raise self.contender.failure("gave more outputs than events")

    def _check_progress(self, since: float, done: int, count: int) -> None:
        self.contender.check_running()
        if time.monotonic() - since > STALL_S:
            raise self.contender.failure(f"stalled at {done:,} of {count:,} outputs")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.consumer.close()


def warm_broker(bootstrap: str, seconds: float = 8) -> None:
    """Run transactions until Java has compiled their path, or the first contender would meet a slower broker."""
    topic = "warm-up"
    admin = AdminClient({"bootstrap.servers": bootstrap})
    admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()
    producer = Producer(
        {"bootstrap.servers": bootstrap, "transactional.id": topic, "retry.backoff.ms": 2, "log_level": 3}
    )
    consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": topic, "enable.auto.commit": False})
    partitions = [TopicPartition(topic, number, 0) for number in range(PARTITIONS)]
    consumer.assign(partitions)
    producer.init_transactions(STALL_S)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        producer.begin_transaction()
        for number in range(200):
            producer.produce(topic, bytes(200), partition=number % PARTITIONS)
        producer.send_offsets_to_transaction(partitions, consumer.consumer_group_metadata(), STALL_S)
        producer.commit_transaction(STALL_S)
        consumer.consume(1000, 0)
    consumer.close()
