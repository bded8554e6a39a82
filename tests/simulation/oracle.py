"""What an undisturbed run gives: one plain task for each partition, which reads its whole log."""

from collections import defaultdict

import msgspec

from stream.config import OUTPUT_STREAMS
from stream.decoding.events import split_record
from stream.records import Kind, Records
from stream.sequencer.envelope import unpack
from stream.service.commit import stamp_of
from stream.service.control import ControlLog
from stream.task import Stamp, Task
from tests.simulation.clients import as_records


def control_of(world):
    control = ControlLog(world.operator, world.pipeline)
    control.refresh()
    return control


def stamps(world, topic=None, group=None):
    offsets = world.broker.groups[group or world.pipeline.group].offsets
    addresses = world.broker.addresses(topic or world.task_topic)
    return {address: stamp_of(offsets[address]) if address in offsets else None for address in addresses}


def records_in(world, address):
    found = list(world.broker.log(address).committed())
    records = as_records(address, found) if found else Records.of([])
    return unpack(records) if address.topic == world.pipeline.own_topic("sequenced") else records


def published(world, stream="predictions"):
    logs = world.broker.logs(world.pipeline.output_topic(stream))
    return [(message.key.decode(), message.value) for log in logs for _, message in log.committed()]


def is_drained(world):
    """Whether every record and every erasure has been committed."""
    pipeline, broker = world.pipeline, world.broker
    if broker.open or not (control := control_of(world)).route:
        return False
    progress = stamps(world)
    if not all(stamp and stamp.erasures == len(control.erasures) for stamp in progress.values()):
        return False
    if control.route.sequenced:
        for topic in pipeline.source_topics:
            progress |= stamps(world, topic, pipeline.sequencer_group)
    return all(stamp and not any(broker.log(at).committed(stamp.offset)) for at, stamp in progress.items())


def check(world, complete=True):
    """Outputs, and with `complete` the state in Redis too, are those of the input as far as it is committed."""
    control, expected = control_of(world), defaultdict(list)
    for address, stamp in stamps(world).items():
        if stamp is None:
            assert not complete, f"{address} never started"
            continue
        task, all_outputs = _undisturbed(world, address, stamp, control)
        for outputs in all_outputs:
            for stream in OUTPUT_STREAMS:
                keys, values = outputs.keyed(stream)
                expected[stream] += zip(keys, map(msgspec.json.encode, values), strict=True)
        assert (task.stamp.count, task.stamp.digest) == (stamp.count, stamp.digest), f"{address}: the stamp differs"
        if complete:
            checkpoint = world.redis.checkpoint(address.partition)
            assert checkpoint, f"{address}: Redis has no checkpoint"
            assert _contents(Task.restore(checkpoint)) == _contents(task), f"{address}: the final state differs"
    for stream in OUTPUT_STREAMS:
        # Several tasks may reject records of one input partition, in no order between them.
        order = None if stream == "rejected" and control.route.sequenced else _series
        got, wanted = sorted(published(world, stream), key=order), sorted(expected[stream], key=order)
        assert got == wanted, f"{stream} differ: {len(got)} published, {len(wanted)} expected"
    if control.route.sequenced:
        _check_sequenced(world, complete)


def _series(message):
    """Within one of these, order matters. The same user in two scopes belongs to two models."""
    key, value = message
    return key, msgspec.json.decode(value).get("scope") or ""


def _undisturbed(world, address, stamp, control):
    backlog_end = 0 if control.route.sequenced else control.route.backlog_end(address, 0)
    task = Task(world.pipeline.definition, Stamp(backlog_end=backlog_end))
    records, outputs = records_in(world, address).before(stamp.offset), []
    for number, request in enumerate(control.erasures[: stamp.erasures]):
        earlier = records.before(control.erased_at[stamp.lineage, address.partition, number])
        outputs += [task.process(earlier), task.erase(request.key)]
        records = records[len(earlier) :]
        if request.topic_id == stamp.topic_id:
            assert not records.before(request.ends[address.partition]), "an erasure came before records it covers"
    return task, [*outputs, task.process(records)]


def _contents(task):
    copy = task.copy()
    rows = [(chunk.keys, {name: bytes(cells) for name, cells in chunk.columns.items()}) for chunk in copy.added]
    return copy.manifest.tables, rows


def _check_sequenced(world, complete):
    copies = defaultdict(list)
    for address in world.broker.addresses(world.task_topic):
        records, last = records_in(world, address), {}
        for kind, value, (*source, offset, index) in zip(records.kinds, records.values, records.origins, strict=True):
            if kind != Kind.CLOCK:
                assert (offset, index) > last.get(tuple(source), (-1, 0)), f"{source} is out of order in {address}"
                last[tuple(source)] = offset, index
                copies[*source, offset].append((index, value))
    for topic in world.pipeline.source_topics:
        for address, stamp in stamps(world, topic, world.pipeline.sequencer_group).items():
            for offset, message in world.broker.log(address).committed():
                if complete or (stamp and offset < stamp.offset):
                    found = sorted(copies.pop((*address, offset), []))
                    whole = found == [(0, message.value)]
                    assert found, f"{address} offset {offset} was not sequenced"
                    assert whole or found == list(enumerate(split_record(message.value))), f"{address} offset {offset}"
    assert not copies, "the sequenced topic holds records that were not committed as read"
