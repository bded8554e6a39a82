"""Choosing between reading the input directly and through the sequencer, and making the topics that follow."""

from collections import defaultdict
from collections.abc import Iterable

from stream.config import OUTPUT_STREAMS, PipelineConfig
from stream.kafka.client import Client
from stream.kafka.reading import read_latest
from stream.records import Outputs, Records
from stream.task import Task

SAMPLE_RECORDS = 500


def required_route(pipeline: PipelineConfig, partitions: int) -> bool | None:
    """Whether the config alone calls for the sequencer (True) or rules it out (False)."""
    if len(pipeline.source_topics) > 1 or (partitions > 1 and pipeline.needs.merged):
        return True
    return pipeline.wiring.merge


def needs_sequencer(client: Client, pipeline: PipelineConfig, partitions: int) -> bool | None:
    """None until the input has records to judge by."""
    if (required := required_route(pipeline, partitions)) is not None:
        return required
    if "compact" in client.settings(pipeline.topic).get("cleanup.policy", ""):
        return True  # Compaction would take away records that a restore needs. The sequencer's copy keeps them.
    if partitions == 1:
        return False
    sample = list(read_latest(client, pipeline.topic, SAMPLE_RECORDS))
    return homes_in(pipeline, sample) is None if sample else None


def homes_in(pipeline: PipelineConfig, sample: Iterable[Records]) -> dict[str, int] | None:
    """Each key's partition, if producers plainly keep it on one: its records have one record key and no other key."""
    router = Task(pipeline.definition).pipeline
    seen: dict[str, set[tuple[bytes | None, int]]] = defaultdict(set)
    for records in sample:
        routes = router.route(records, Outputs())
        pairs = set(zip(routes.record.tolist(), routes.keys, strict=True))
        if len(pairs) > len(set(routes.record.tolist())):
            return None
        for record, key in pairs:
            seen[key].add((records.keys[record], records.partition))
    if not seen or any(len(places) > 1 or not next(iter(places))[0] for places in seen.values()):
        return None
    return {key: partition for key, ((_, partition),) in seen.items()}


def create_output_topics(client: Client, pipeline: PipelineConfig, partitions: int) -> None:
    for stream in OUTPUT_STREAMS:
        client.create(pipeline.output_topic(stream), partitions)


def task_topic(pipeline: PipelineConfig, sequenced: bool) -> str:
    return pipeline.own_topic("sequenced") if sequenced else pipeline.topic


def create_sequenced_topic(client: Client, pipeline: PipelineConfig, partitions: int) -> None:
    # An input record may be as large as the broker allows, and its envelope adds to that.
    settings = {"cleanup.policy": "delete", "max.message.bytes": str(16 << 20)}
    if "compact" not in (source := client.settings(pipeline.topic)).get("cleanup.policy", ""):
        settings["retention.ms"] = source.get("retention.ms", "-1")
    client.create(task_topic(pipeline, True), partitions if pipeline.needs.spread else 1, settings)
