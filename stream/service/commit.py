"""The commit protocol: outputs and input offsets become visible together, or not at all."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import msgspec

from stream.config import OUTPUT_STREAMS, PipelineConfig
from stream.kafka.client import Address, Messages, Position, Producer
from stream.records import Outputs
from stream.service.packing import packed
from stream.service.stops import PartitionStoppedError
from stream.task import Stamp

_encode, _encode_lines = msgspec.json.encode, msgspec.json.Encoder().encode_lines


def commit(
    producer: Producer, messages: Iterable[Messages], offsets: Mapping[Address, Position], membership: object
) -> None:
    """One transaction. After a BrokerError its outcome is unknown, and the producer must be closed."""
    send(producer, messages)
    if offsets:
        producer.send_offsets(offsets, membership)
    producer.confirm()
    producer.commit()


def send(producer: Producer, messages: Iterable[Messages]) -> None:
    """Put messages on their way. No reader sees them before the next `commit`."""
    producer.begin()
    for batch in messages:
        producer.send(batch)


def as_messages(pipeline: PipelineConfig, *outputs: Outputs) -> Iterator[Messages]:
    for stream in OUTPUT_STREAMS:
        keys: list[bytes] = []
        values: list[bytes] = []
        for each in outputs:
            if stream == "predictions" and pipeline.wiring.pack_outputs:
                for key, value in packed(each):
                    keys.append(key.encode())
                    values.append(value)
            else:
                names, messages = each.keyed(stream)
                keys += map(str.encode, names)
                values += _encode_lines(messages).split(b"\n")[:-1]  # Twice as fast as encoding each.
        if values:
            yield Messages(pipeline.output_topic(stream), keys, values)


def as_position(stamp: Stamp) -> Position:
    return Position(stamp.offset, _encode(stamp).decode())


def stamp_of(position: Position) -> Stamp:
    with suppress(msgspec.DecodeError):
        stamp = msgspec.json.decode(position.note, type=Stamp)
        if stamp.lineage and stamp.offset == position.offset:
            return stamp
    raise PartitionStoppedError("offsets_reset", f"another program set the group's offset to {position.offset}")
