"""Reading stretches of a topic to their end."""

from collections.abc import Iterator, Mapping
from contextlib import closing

from stream.kafka.client import Address, Bounds, BrokerError, Client
from stream.records import Records

_MAX_EMPTY_POLLS = 300


def read_spans(client: Client, spans: Mapping[Address, Bounds]) -> Iterator[Records]:
    """The committed records within each span of offsets."""
    ends = {address: span.end for address, span in spans.items() if span.start < span.end}
    if not ends:
        return
    with closing(client.reader(list(ends))) as reader:
        for address in ends:
            reader.read_from(address, spans[address].start)
        empty_polls = 0
        while ends:
            polled = reader.poll(0.1)
            empty_polls = 0 if polled.batches else empty_polls + 1
            if polled.out_of_range or empty_polls > _MAX_EMPTY_POLLS:
                raise BrokerError(f"Kafka: can't read {next(iter(ends)).topic} to its end")
            for records in polled.batches:
                if wanted := records.before(ends[Address(records.source, records.partition)]):
                    yield wanted
            for address in [address for address, end in ends.items() if reader.position(address) >= end]:
                reader.pause(address)
                del ends[address]


def read_latest(client: Client, topic: str, count: int) -> Iterator[Records]:
    """Up to `count` of the newest records of each partition."""
    spans = enumerate(client.bounds(topic))
    return read_spans(client, {Address(topic, n): Bounds(max(start, end - count), end) for n, (start, end) in spans})
