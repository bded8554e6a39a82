"""The sequencer's loop. Every worker runs one, and a consumer group gives the work to one of them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec

from stream.config import PipelineConfig
from stream.kafka.client import Address, BrokerError, Consumer, Messages
from stream.pipelines import Pipeline
from stream.records import Clock, Kind
from stream.sequencer.clock import FeedClock
from stream.sequencer.envelope import Entry
from stream.sequencer.merge import Lane, take_merged
from stream.sequencer.sorter import Sorted, as_messages, sort_records
from stream.service.commit import as_position, stamp_of
from stream.service.control import Route
from stream.service.group import Session
from stream.service.loop import POLL_S, SURVEY_S, GroupLoop, Surroundings
from stream.service.restore import check_reachable, check_same_topic, out_of_range
from stream.service.stops import PartitionStoppedError
from stream.task import Stamp, Task

log = logging.getLogger("driftline")

LINEAGE = "sequencer"
_MAX_BUFFERED = 30_000


@dataclass
class _Source:
    committed: Stamp
    is_labels: bool
    lane: Lane[Sorted] = field(default_factory=Lane)
    paused_at: int | None = None
    active_at: float = 0.0


class Sequencer(GroupLoop):
    def __init__(self, pipeline: PipelineConfig, around: Surroundings, route: Callable[[], Route | None]) -> None:
        super().__init__(f"{pipeline.name} sequencer", around)
        self.pipeline, self._route = pipeline, route
        self._sources: dict[Address, _Source] = {}
        self._reader: Consumer | None = None
        self._clock = FeedClock()
        self._partitions = 0
        self._surveyed_at = 0.0
        self.stopped: PartitionStoppedError | None = None
        self.leading = False
        self.lag = 0

    @cached_property
    def _router(self) -> Pipeline:
        return Task(self.pipeline.definition).pipeline

    @property
    def ready(self) -> bool:
        return self.stopped is None

    def active_at(self) -> dict[Address, float]:
        """When each input partition last brought a record, which the merged topic doesn't show."""
        return {address: source.active_at for address, source in self._sources.items()}

    def _join(self) -> Session | None:
        route = self._route()
        if route is None or not route.sequenced:
            return None
        # The control topic is there only to have one partition to win. It stays paused.
        return Session(self._around.client, self.pipeline.sequencer_group, self.pipeline.own_topic("control"))

    def _forget(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader, self._sources, self.stopped, self.leading = None, {}, None, False

    def _turn(self, session: Session) -> None:
        try:
            polled = session.poll(0 if self._reader else POLL_S)
            if polled.assigned is not None:
                self._forget()
                self.leading = bool(polled.assigned)
                if self.leading:
                    self._open(session)
            if self._reader and polled.membership is not None:
                self._read(self._reader)
                self._publish(session, self._reader)
        except PartitionStoppedError as error:
            if self._reader and self._was_replaced(session):
                raise BrokerError("another worker has taken over") from error
            log.error("%s", error.report(self.name))
            self._forget()
            self.stopped, self.leading = error, True

    def _was_replaced(self, session: Session) -> bool:
        """A worker that slept through a rebalance may find that retention has followed its successor."""
        return any(session.consumer.committed(at) != as_position(one.committed) for at, one in self._sources.items())

    def _open(self, session: Session) -> None:
        client, route = self._around.client, self._route()
        assert route is not None
        written = client.bounds(self.pipeline.own_topic("sequenced"))
        self._partitions, new = len(written), {}
        for topic in self.pipeline.source_topics:
            info = client.describe(topic)
            if info is None:
                raise BrokerError(f"waiting for the topic {topic!r} to be created")
            for number, bounds in enumerate(client.bounds(topic)):
                address = Address(topic, number)
                position = session.consumer.committed(address)
                if position is None:
                    end = route.backlog_end(address, bounds.end)
                    stamp = new[address] = Stamp(
                        lineage=LINEAGE, topic_id=info.id, backlog_end=end, offset=bounds.start
                    )
                else:
                    stamp = stamp_of(position)
                    check_same_topic(stamp, info)
                    check_reachable(stamp, bounds)
                self._sources[address] = _Source(stamp, topic == self.pipeline.wiring.label_topic)
        if len(new) == len(self._sources) and any(bounds.end for bounds in written):
            raise PartitionStoppedError("offsets_lost", "it has run before, but its group has no offset on its input")
        if new:
            session.commit([], {address: as_position(stamp) for address, stamp in new.items()})
        self._reader = client.reader(list(self._sources))
        for address, source in self._sources.items():
            self._reader.read_from(address, source.committed.offset)
            source.active_at = self._around.clock()

    def _read(self, reader: Consumer) -> None:
        polled = reader.poll(POLL_S)
        if polled.out_of_range:
            raise out_of_range()
        for records in polled.batches:
            source = self._sources[Address(records.source, records.partition)]
            source.active_at = self._around.clock()
            if source.is_labels:
                records = replace(records, kinds=bytes([Kind.LABEL]) * len(records))
            source.lane.add(*sort_records(self._router, records, self._partitions, source.committed.backlog_end))
        for address, source in self._sources.items():
            full = len(source.lane.items) > _MAX_BUFFERED
            if full and source.paused_at is None:
                source.paused_at = reader.position(address)
                reader.pause(address)
            elif not full and source.paused_at is not None:
                reader.read_from(address, source.paused_at)
                source.paused_at = None
            source.lane.caught_up = reader.caught_up(address)

    def _publish(self, session: Session, reader: Consumer) -> None:
        now, topic = self._around.clock(), self.pipeline.own_topic("sequenced")
        merged, turns = take_merged([source.lane for source in self._sources.values()])
        history = max((place + 1 for place, one in enumerate(merged) if one.backlog), default=0)
        if any(s.lane.items and s.lane.items[0].backlog for s in self._sources.values()):
            history = len(merged)
        messages = [*as_messages(topic, merged[:history], True), *as_messages(topic, merged[history:], False)]
        if merged:
            self._clock.saw(int(turns[-1]), now, self._around.wall_clock())
        offsets = {one.entry.origin[:2]: one.entry.origin[2] + 1 for one in merged}
        if now - self._surveyed_at >= SURVEY_S:
            self._surveyed_at = now
            self._survey()
            # Past transaction markers too, or retention could pass an offset at which nothing was missed.
            offsets |= {where: reader.position(where) for where, one in self._sources.items() if not one.lane.items}
        stamps = {
            address: msgspec.structs.replace(source.committed, offset=offsets[address])
            for address, source in self._sources.items()
            if offsets.get(address, -1) > source.committed.offset
        }
        messages += self._clock_messages(topic, now)
        if messages or stamps:
            # A clock record alone must commit an offset too, since that is what fences a zombie.
            stamps = stamps or {address: source.committed for address, source in self._sources.items()}
            session.commit(messages, {address: as_position(stamp) for address, stamp in stamps.items()})
            self.commits += 1
            for address, stamp in stamps.items():
                self._sources[address].committed = stamp

    def _clock_messages(self, topic: str, now: float) -> Sequence[Messages]:
        if not (self.pipeline.needs.clocks and all(source.lane.caught_up for source in self._sources.values())):
            return ()
        if (ts_us := self._clock.due(now)) is None:
            return ()
        entry = Entry(Kind.CLOCK, None, -1, msgspec.json.encode(Clock(ts_us)), (topic, 0, 0, 0))
        return list(as_messages(topic, [Sorted(entry, place, False) for place in range(self._partitions)], False))

    def _survey(self) -> None:
        self.lag = 0
        for topic in self.pipeline.source_topics:
            check_same_topic(self._sources[Address(topic, 0)].committed, self._around.client.describe(topic))
            for number, bounds in enumerate(self._around.client.bounds(topic)):
                if Address(topic, number) not in self._sources:
                    raise BrokerError(f"the topic {topic!r} has new partitions")
                self.lag += max(0, bounds.end - self._sources[Address(topic, number)].committed.offset)
