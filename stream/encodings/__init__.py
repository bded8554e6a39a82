"""Binary encodings become JSON as they leave Kafka, so that one decoder, one mapping and one digest serve them all."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import msgspec

from stream.config import Config, PipelineConfig
from stream.kafka.client import Client, Consumer, Polled, connect
from stream.records import MAX_RECORD_BYTES, Records

_QUOTED_BYTES = 1 << 14


def connect_for(config: Config, pipeline: PipelineConfig) -> Client:
    """A client whose consumers give this pipeline's input as JSON."""
    client, encoding = connect(config.kafka), pipeline.wiring.encoding
    if encoding == "json":
        return client
    if encoding == "avro":
        from stream.encodings.avro import AvroReader

        return cast(Client, _Client(client, Transcoder(pipeline, AvroReader(config.schema_registry).read)))
    return cast(Client, _Client(client, Transcoder(pipeline, msgspec.msgpack.decode)))


class Transcoder:
    def __init__(self, pipeline: PipelineConfig, read: Callable[[bytes], Any]) -> None:
        self._topics, self._encoding, self._read = pipeline.source_topics, pipeline.wiring.encoding, read

    def as_json(self, records: Records) -> Records:
        if records.source not in self._topics:
            return records
        return replace(records, values=list(map(self._value, records.values)))

    def _value(self, value: bytes) -> bytes:
        if len(value) > MAX_RECORD_BYTES:
            return value
        try:
            return msgspec.json.encode(self._read(value))
        except (ValueError, TypeError, OverflowError, RecursionError, msgspec.MsgspecError) as error:
            # Text is no event, so the task rejects it in its turn, with the cause and the bytes.
            cause = "nested too deeply" if isinstance(error, RecursionError) else error
            return msgspec.json.encode(f"bad {self._encoding}: {cause}; in hex: {value[:_QUOTED_BYTES].hex()}")


class _Wrapper:
    def __init__(self, inner: Any, transcoder: Transcoder) -> None:
        self._inner, self._transcoder = inner, transcoder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


class _Consumer(_Wrapper):
    def poll(self, timeout_s: float) -> Polled:
        polled: Polled = self._inner.poll(timeout_s)
        return polled._replace(batches=list(map(self._transcoder.as_json, polled.batches)))


class _Client(_Wrapper):
    def member(self, *arguments: Any) -> Consumer:
        return cast(Consumer, _Consumer(self._inner.member(*arguments), self._transcoder))

    def reader(self, *arguments: Any) -> Consumer:
        return cast(Consumer, _Consumer(self._inner.reader(*arguments), self._transcoder))
