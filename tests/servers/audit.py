"""Compares what a service left in Kafka and Redis with an undisturbed run of the engine over the same log."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import chain

from msgspec.structs import replace

from stream.config import OUTPUT_STREAMS
from stream.kafka import tools
from stream.records import Kind, Outputs
from stream.sequencer.envelope import unpack
from stream.service.commit import as_messages
from stream.service.redis_connection import connect_redis, task_store
from stream.service.route import task_topic
from stream.task import Task


@dataclass
class Audit:
    events: int = 0
    outputs: int = 0
    lost: int = 0
    duplicated: int = 0
    """Counts any record that shouldn't be there."""
    differences: list[str] = field(default_factory=list)

    @property
    def clean(self):
        return not (self.lost or self.duplicated or self.differences)

    def compare(self, what, found, expected):
        """Both map each key to its records in order."""
        if found != expected:
            have, want = Counter(chain(*found.values())), Counter(chain(*expected.values()))
            self.lost += (want - have).total()
            self.duplicated += (have - want).total()
            self.differences.append(what)


def _extend(grouped, keys, values):
    for key, value in zip(keys, values, strict=True):
        grouped[key].append(value)


def _add_events(grouped, router, records):
    routes = router.route(records, Outputs())
    _extend(grouped, routes.keys, map(records.values.__getitem__, routes.record.tolist()))


def _contents(task):
    copy = task.copy()
    rows = [(chunk.rows, chunk.keys, chunk.columns) for chunk in copy.added]
    return task.stamp.count, task.stamp.digest, copy.manifest.tables, rows


def audit(deployment, sequenced):
    """The workers must have stopped cleanly, at the end of their input."""
    pipeline, config, result = deployment.pipeline, deployment.config, Audit()
    topic, router = task_topic(pipeline, sequenced), Task(pipeline.definition).pipeline

    def log_of(topic):
        return tools.tail(deployment.client, topic, from_start=True, follow=False)

    connection, count = connect_redis(config.redis), len(deployment.client.bounds(topic))
    stored = [Task.restore(task_store(connection, config.redis, pipeline, n).load()) for n in range(count)]
    fresh = [Task(pipeline.definition, replace(task.stamp, offset=0, count=0, digest=0)) for task in stored]
    expected, logged, sent = defaultdict(lambda: defaultdict(list)), defaultdict(list), defaultdict(list)
    for records in map(unpack, log_of(topic)) if sequenced else log_of(topic):
        outputs = fresh[records.partition].process(records)
        result.events += records.kinds.count(Kind.EVENT)
        for batch in as_messages(pipeline, outputs):
            _extend(expected[batch.topic], batch.keys, batch.values)
        if sequenced:
            _add_events(logged, router, records)
    if sequenced:
        for records in chain.from_iterable(map(log_of, pipeline.source_topics)):
            _add_events(sent, router, records)
        result.compare("the sequenced log", logged, sent)
    for stream in OUTPUT_STREAMS:
        found = defaultdict(list)
        _extend(found, *deployment.read(stream))
        result.outputs += sum(map(len, found.values()))
        result.compare(f"the {stream}", found, expected[pipeline.output_topic(stream)])
    for number, (kept, undisturbed) in enumerate(zip(stored, fresh, strict=True)):
        if _contents(kept) != _contents(undisturbed):
            result.differences.append(f"the state of partition {number}")
    return result
