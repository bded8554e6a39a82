"""The ceiling of kafka-python: decode, encode and commit whatever has arrived, learning nothing.

`python -m benchmarks.peers.bare_kafka_python BOOTSTRAP GROUP SOURCE TARGET`
"""

import sys

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

from benchmarks.peers import tune_collector
from benchmarks.peers.quotes import empty_forecast


def run(bootstrap: str, group: str, source: str, target: str) -> None:
    consumer = KafkaConsumer(
        source,
        bootstrap_servers=bootstrap,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        max_poll_records=10_000,
    )
    producer = KafkaProducer(
        bootstrap_servers=bootstrap, transactional_id=group, retry_backoff_ms=2, batch_size=512 * 1024, linger_ms=50
    )
    producer.init_transactions()
    tune_collector()
    while True:
        batches = consumer.poll(timeout_ms=1000)
        if not batches:
            continue
        membership = consumer.group_metadata()
        producer.begin_transaction()
        for partition, records in batches.items():
            for record in records:
                producer.send(target, empty_forecast(record.value), record.key, partition=partition.partition)
        producer.flush()
        ends = {partition: OffsetAndMetadata(records[-1].offset + 1, "", -1) for partition, records in batches.items()}
        producer.send_offsets_to_transaction(ends, membership)
        producer.commit_transaction()


if __name__ == "__main__":
    run(*sys.argv[1:])
