"""The ceiling of kafka-python: decode, encode and commit whatever has arrived, learning nothing.

`python -m benchmarks.peers.bare_loop BOOTSTRAP SOURCE TARGET`
"""

import sys

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

from benchmarks.peers import tune_collector
from benchmarks.peers.quotes import HORIZON, Forecast, decode_quote, encode

# As long as the numbers of a real forecast, so that the outputs weigh the same.
NUMBERS = (1e-5 / 3, 1e-3 / 3, -2e-3 / 3, 2e-3 / 3)


def run(bootstrap: str, source: str, target: str) -> None:
    consumer = KafkaConsumer(
        source,
        bootstrap_servers=bootstrap,
        group_id=source,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        max_poll_records=10_000,
    )
    producer = KafkaProducer(
        bootstrap_servers=bootstrap, transactional_id=source, retry_backoff_ms=2, batch_size=512 * 1024, linger_ms=50
    )
    producer.init_transactions()
    tune_collector()
    while True:
        batches = consumer.poll(timeout_ms=1000)
        if not batches:
            continue
        group = consumer.group_metadata()
        producer.begin_transaction()
        for partition, records in batches.items():
            for record in records:
                quote = decode_quote(record.value)
                output = encode(Forecast(quote.id, quote.ts, quote.symbol, HORIZON, True, *NUMBERS))
                producer.send(target, output, record.key, partition=partition.partition)
        producer.flush()
        ends = {partition: OffsetAndMetadata(records[-1].offset + 1, "", -1) for partition, records in batches.items()}
        producer.send_offsets_to_transaction(ends, group)
        producer.commit_transaction()


if __name__ == "__main__":
    run(*sys.argv[1:])
