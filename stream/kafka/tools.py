"""Reading and writing topics outside the service: `feed`, `tail` and `check`."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from state.errors import DriftlineError, UsageError
from stream.config import Config, PipelineConfig
from stream.encodings import connect_for
from stream.kafka.client import Address, Client, Messages
from stream.kafka.reading import read_latest, read_spans
from stream.records import Outputs, Records
from stream.sequencer.envelope import unpack
from stream.service.control import ControlLog
from stream.service.route import task_topic
from stream.task import Task


def recent_records(config: Config, pipeline: PipelineConfig, count: int) -> list[Records]:
    with closing(connect_for(config, pipeline)) as client:
        if client.describe(pipeline.topic) is None:
            raise DriftlineError(f"Kafka has no topic {pipeline.topic!r} yet")
        return list(read_latest(client, pipeline.topic, count))


def feed(client: Client, pipeline: PipelineConfig, batches: Iterable[Records], partitions: int) -> Iterator[int]:
    """Put records on the input topic, each keyed as the pipeline would like. Yields each batch's size once it is in."""
    if pipeline.wiring.encoding != "json":
        raise UsageError(f"`feed` writes JSON, but {pipeline.topic!r} holds {pipeline.wiring.encoding}: use `replay`.")
    router = Task(pipeline.definition).pipeline
    client.create(pipeline.topic, partitions)
    with closing(client.producer()) as producer:
        for records in batches:
            routes = router.route(records, Outputs())
            keys = dict(zip(routes.record.tolist(), map(str.encode, routes.keys), strict=True))
            producer.send(Messages(pipeline.topic, [keys.get(n) for n in range(len(records))], records.values))
            producer.confirm()
            yield len(records)


def tail(client: Client, topic: str, from_start: bool, follow: bool) -> Iterator[Records]:
    """A topic's committed records: those that it holds if `from_start`, and those that arrive if `follow`."""
    spans = {Address(topic, number): span for number, span in enumerate(client.bounds(topic))}
    if not spans:
        raise DriftlineError(f"Kafka has no topic {topic!r} yet: `driftline run` creates it")
    if from_start:
        yield from read_spans(client, spans)
    if follow:
        with closing(client.reader(list(spans))) as reader:
            for address, span in spans.items():
                reader.read_from(address, span.end)
            while True:
                polled = reader.poll(0.5)
                if polled.out_of_range:
                    raise DriftlineError(f"records of {topic!r} were deleted before they could be shown")
                yield from polled.batches


def tail_input(client: Client, pipeline: PipelineConfig, from_start: bool, follow: bool) -> Iterator[Records]:
    """The records that the tasks read, after any merging."""
    control = ControlLog(client, pipeline)
    control.refresh()
    sequenced = control.route is not None and control.route.sequenced
    batches = tail(client, task_topic(pipeline, sequenced), from_start, follow)
    return map(unpack, batches) if sequenced else batches
