"""The ceiling of confluent-kafka: decode, encode and commit whatever has arrived, learning nothing.

`python -m benchmarks.peers.bare_confluent BOOTSTRAP GROUP SOURCE TARGET`
"""

import sys

from confluent_kafka import Consumer, Producer

from benchmarks.peers import tune_collector
from benchmarks.peers.quotes import empty_forecast

BATCH = 50_000


def run(bootstrap: str, group: str, source: str, target: str) -> None:
    common = {"bootstrap.servers": bootstrap, "socket.nagle.disable": True, "retry.backoff.ms": 1}
    consumer = Consumer(
        {
            **common,
            "group.id": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
            "fetch.queue.backoff.ms": 1,
        }
    )
    consumer.subscribe([source])
    # A flush ends the lingering, and only failed deliveries are reported.
    producer = Producer({**common, "transactional.id": group, "linger.ms": 50, "delivery.report.only.error": True})
    producer.init_transactions()
    producer.list_topics(target)
    produce = producer.produce
    tune_collector()
    while True:
        # `consume` would wait for a full batch.
        if (first := consumer.poll(1)) is None:
            continue
        records = [first, *consumer.consume(BATCH, 0)]
        producer.begin_transaction()
        for record in records:
            produce(target, empty_forecast(record.value()), record.key(), record.partition())
        producer.flush()
        ends = [end for end in consumer.position(consumer.assignment()) if end.offset >= 0]
        producer.send_offsets_to_transaction(ends, consumer.consumer_group_metadata())
        producer.commit_transaction()


if __name__ == "__main__":
    run(*sys.argv[1:])
