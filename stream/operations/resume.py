"""Getting stopped partitions going again with as much of their models as is left."""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from stream.kafka.client import Address, Bounds
from stream.kafka.reading import read_spans
from stream.operations.launch import Launch, Start
from stream.operations.site import Site
from stream.records import Records
from stream.sequencer.envelope import unpack
from stream.service.partition import Progress
from stream.service.route import task_topic
from stream.service.stops import PartitionStoppedError
from stream.task import Stamp, Task


def plan_resume(site: Site) -> Launch:
    costs: list[str] = []
    topic = task_topic(site.pipeline, site.sequenced)
    models = site.stored(partial(Task.restore, wanted=site.pipeline.definition, any_input=True), costs)
    committed, bounds = site.committed(site.pipeline.group, topic), site.client.bounds(topic)
    for number in sorted(models.keys() - committed.keys()):
        costs.append(f"Partition {number} goes on from its checkpoint, so outputs made after that may repeat.")
    for number, stamp in committed.items():
        if number not in models:
            costs.append(f"Partition {number} has no stored state: it learns afresh from what the log still holds.")
            blank = replace(stamp, offset=bounds[number].start, erasures=0)
            models[number] = Task(next((task.definition for task in models.values()), site.pipeline.definition), blank)
        task = models[number]
        if task.stamp.topic_id == stamp.topic_id and task.stamp.offset < stamp.offset:
            if task.stamp.offset < bounds[number].start:
                costs.append(
                    f"Partition {number} never learns offsets {task.stamp.offset} to {bounds[number].start - 1}."
                )
            _catch_up(site, Address(topic, number), task, stamp, bounds[number].start)
    return Launch(site, models, Start.saved, costs)


def _catch_up(site: Site, address: Address, task: Task, committed: Stamp, log_start: int) -> None:
    """Silently learn what the log still holds of the records whose outputs were published."""
    progress = Progress(address.partition, task, committed)
    if not progress.knows_its_erasures(site.control):
        progress.committed = replace(committed, erasures=task.stamp.erasures)
    span = Bounds(max(task.stamp.offset, log_start), committed.offset)
    # The stamps may well differ at the end: that is what the operator is accepting.
    with suppress(PartitionStoppedError):
        for records in read_spans(site.client, {address: span}):
            position = partial(int, records.offsets[-1] + 1)
            progress.advance(unpack(records) if site.sequenced else records, position, site.control)
        progress.advance(Records.of([]), lambda: committed.offset, site.control)
