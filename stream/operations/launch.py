"""Starting a new lineage from given models: what reset, import and resume have in common."""

from dataclasses import dataclass, field
from enum import StrEnum

from msgspec.structs import replace

from state.errors import DriftlineError
from state.stores.redis import reaching_redis
from stream.kafka.client import Address, Bounds
from stream.kafka.placement import partition_of
from stream.kafka.reading import read_latest
from stream.operations.regroup import regroup
from stream.operations.site import Site
from stream.sequencer.stage import LINEAGE
from stream.service import route
from stream.service.commit import as_position
from stream.service.control import Route
from stream.service.directory import HOMES, RedisDirectory
from stream.service.redis_connection import key_prefix, task_store
from stream.service.restore import first_stamp
from stream.service.snapshots import create_snapshot_topic, write_snapshot
from stream.task import Stamp, Task


class Start(StrEnum):
    saved = "saved"
    start = "start"
    end = "end"


@dataclass
class Launch:
    """Making one changes nothing. `costs` says what `install` would lose, skip or repeat."""

    site: Site
    models: dict[int, Task]
    """By the partition that they come from. None at all for a blank start."""
    begin: Start
    costs: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        client, pipeline = self.site.client, self.site.pipeline
        if absent := [topic for topic in pipeline.source_topics if client.describe(topic) is None]:
            raise DriftlineError(f"Kafka has no topic {absent[0]!r}: create it first.")
        self._inputs = len(client.bounds(pipeline.topic))
        self._homes: dict[str, int] = {}
        self._sequenced = self.site.sequenced or self._needs_sequencer()
        self._topic = route.task_topic(pipeline, self._sequenced)
        self._count = len(client.bounds(self._topic)) or (self._inputs if pipeline.needs.spread else 1)
        self._tasks = self._placed()
        self._sequencer_stamps = self._plan_sequencer() if self._sequenced else {}
        self._starts = self._plan_tasks()

    def _saved_on(self, topic: str) -> dict[int, Stamp]:
        info = self.site.client.describe(topic)
        return {number: task.stamp for number, task in self.models.items() if info and task.stamp.topic_id == info.id}

    def _in_place(self, topic: str, count: int) -> bool:
        return any(stamp.partitions == count for stamp in self._saved_on(topic).values())

    def _needs_sequencer(self) -> bool:
        client, pipeline = self.site.client, self.site.pipeline
        if self._in_place(pipeline.topic, self._inputs):
            return bool(route.required_route(pipeline, self._inputs))
        if route.needs_sequencer(client, pipeline, self._inputs) is not False:
            return True
        if self._inputs == 1 or pipeline.needs.key_table is None:
            return False
        # Read directly only if we can tell where each key will arrive. Added partitions leave keys on two.
        self._homes = route.homes_in(pipeline, read_latest(client, pipeline.topic, route.SAMPLE_RECORDS)) or {}
        keys = {key for task in self.models.values() for key in task.pipeline.tables[pipeline.needs.key_table].rows}
        standard = all(partition_of(key.encode(), self._inputs) == home for key, home in self._homes.items())
        predictable = (standard or keys <= self._homes.keys()) and not self._saved_on(pipeline.topic)
        return not predictable and pipeline.wiring.merge is None

    def _placed(self) -> list[Task]:
        pipeline = self.site.pipeline
        if not self.models or self._in_place(self._topic, self._count):
            definition = next((task.definition for task in self.models.values()), pipeline.definition)
            return [self.models.get(number) or Task(definition) for number in range(self._count)]

        def place(key: str) -> int:
            standard = partition_of(key.encode(), self._count)
            return standard if self._sequenced else self._homes.get(key, standard)

        return regroup(list(self.models.values()), pipeline.needs.key_table, self._count, place)

    def _offset(self, address: Address, bounds: Bounds, saved: Stamp | None, begin: Start) -> int:
        where = f"{address.topic} partition {address.partition}"
        if begin == Start.end:
            return bounds.end
        if begin == Start.saved and saved:
            if saved.offset < bounds.start:
                self.costs.append(f"{where}: offsets {saved.offset} to {bounds.start - 1} are gone, and are skipped.")
            return min(max(saved.offset, bounds.start), bounds.end)
        if bounds.start < bounds.end:
            self.costs.append(f"{where} is read from its start, and those outputs are published as catch_up.")
        return bounds.start

    def _plan_sequencer(self) -> dict[Address, Stamp]:
        site, stamps = self.site, {}
        # A sequencer that has run goes on where it was: the tasks can read its topic again.
        begin = Start.saved if site.sequenced and self.begin != Start.end else self.begin
        for topic in site.pipeline.source_topics:
            saved = site.committed(site.pipeline.sequencer_group, topic) if site.sequenced else self._saved_on(topic)
            info = site.client.describe(topic)
            assert info is not None
            for number, bounds in enumerate(site.client.bounds(topic)):
                offset = self._offset(Address(topic, number), bounds, saved.get(number), begin)
                stamp = Stamp(lineage=LINEAGE, topic_id=info.id, backlog_end=bounds.end, offset=offset)
                stamps[Address(topic, number)] = stamp
        if site.control.erasures and not site.sequenced and begin == Start.start:
            self.costs.append("Keys that were erased will be learned again from the input: erase them once more.")
        return stamps

    def _plan_tasks(self) -> list[Bounds]:
        """Where each task starts, and where its backlog ends."""
        saved, is_new = self._saved_on(self._topic), self._sequenced and not self.site.sequenced
        begin = Start.end if is_new else self.begin
        return [
            Bounds(self._offset(Address(self._topic, number), bounds, saved.get(number), begin), bounds.end)
            for number, bounds in enumerate(self.site.client.bounds(self._topic) or [Bounds(0, 0)] * self._count)
        ]

    def install(self) -> None:
        """State first and offsets last. If it is cut short, the service stops until the command is run again."""
        site = self.site
        client, pipeline = site.client, site.pipeline
        site.require_stopped()
        route.create_output_topics(client, pipeline, self._inputs)
        site.control.create()
        if self._sequenced:
            route.create_sequenced_topic(client, pipeline, self._inputs)
        create_snapshot_topic(client, pipeline, self._count)
        topic, stamps = client.describe(self._topic), {}
        assert topic is not None
        for number, (task, start) in enumerate(zip(self._tasks, self._starts, strict=True)):
            client.producer(f"{pipeline.group}.{number}").close()  # Ends what a killed worker left open.
            met = min((model.stamp.erasures for model in self.models.values()), default=0)
            task.stamp = stamps[Address(self._topic, number)] = replace(
                first_stamp(task.definition, topic, *start),
                imported=bool(self.models),
                erasures=min(met, len(site.control.erasures)),
            )
            copy, store = task.copy(), task_store(site.redis, site.config.redis, pipeline, number)
            store.claim()
            store.save(copy)
            write_snapshot(client, pipeline, number, copy)
        self._tidy()
        site.control.append(Route(self._sequenced, replaces=True))
        for group, offsets in ((pipeline.sequencer_group, self._sequencer_stamps), (pipeline.group, stamps)):
            client.set_offsets(group, {address: as_position(stamp) for address, stamp in offsets.items()})

    @reaching_redis()
    def _tidy(self) -> None:
        site, pipeline = self.site, self.site.pipeline
        prefix, snapshots = key_prefix(site.config.redis, pipeline), pipeline.own_topic("snapshots")
        for number, bounds in list(enumerate(site.client.bounds(snapshots)))[self._count :]:
            site.client.trim(Address(snapshots, number), bounds.end)
            task_store(site.redis, site.config.redis, pipeline, number).delete()
        stale = [f"{prefix}:{HOMES}"]
        if self.begin != Start.saved:
            stale += [
                key for key in site.redis.scan_iter(f"{prefix}:*", 1000) if f"{prefix}:state:".encode() not in key
            ]
        for key in stale:
            site.redis.unlink(key)
        if pipeline.needs.key_table and not self._sequenced and self._count > 1:
            for number, task in enumerate(self._tasks):
                RedisDirectory(site.redis, prefix).claim(task.pipeline.tables[pipeline.needs.key_table].rows, number)
