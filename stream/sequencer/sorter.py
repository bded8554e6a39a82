"""Turns input records into entries for the sequenced topic: when each happened, and which partition needs it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from state.arrays import Ints
from stream.decoding.events import split_record
from stream.kafka.client import Messages
from stream.kafka.placement import partition_of
from stream.pipelines import Pipeline
from stream.records import Outputs, Records, Share
from stream.sequencer.envelope import Entry, pack
from stream.sequencer.merge import EARLIEST


class Sorted(NamedTuple):
    """One input record."""

    entry: Entry
    place: int | dict[int, int]
    """Its partition or, where its events part ways, each event's by its index."""
    backlog: bool
    mapped: bool = False


def sort_records(router: Pipeline, records: Records, partitions: int, backlog_end: int) -> tuple[list[Sorted], Ints]:
    """What can't be read goes along in its turn, for the task to reject as it would in a replay."""
    outputs = Outputs()
    routes = router.route(records, outputs)
    times = np.full(len(records), EARLIEST)
    times[routes.record[::-1]] = routes.ts_us[::-1]
    places: list[int | dict[int, int]] = [0] * len(records)
    if partitions > 1:
        events: dict[int, dict[int, int]] = defaultdict(dict)
        for record, index, key in zip(
            routes.record.tolist(), routes.index_in_record.tolist(), routes.keys, strict=True
        ):
            events[record][index] = partition_of(key.encode(), partitions)
        for record, by_index in events.items():
            distinct = set(by_index.values())
            places[record] = distinct.pop() if len(distinct) == 1 else by_index
    origins = zip(repeat(records.source), repeat(records.partition), records.offsets, repeat(0))
    entries = map(Entry, records.kinds, records.keys, records.times_ms, records.values, origins)
    backlog = (offset < backlog_end for offset in records.offsets)
    known = np.maximum.accumulate(np.where(times > EARLIEST, np.arange(len(times)), 0))
    return list(map(Sorted, entries, places, backlog, repeat(outputs.mapped))), times[known]


def as_messages(topic: str, merged: Sequence[Sorted], backlog: bool) -> Iterator[Messages]:
    entries: dict[int, list[Entry]] = defaultdict(list)
    for entry, place, _, mapped in merged:
        if isinstance(place, int):
            entries[place].append(entry)
        elif mapped:
            for partition, share in _shares(place).items():
                entries[partition].append(entry._replace(share=share))
        else:
            for index, value in enumerate(split_record(entry.value)):
                entries[place.get(index, 0)].append(entry._replace(value=value, origin=(*entry.origin[:3], index)))
    for partition, held in entries.items():
        values = list(pack(held, backlog))
        yield Messages(topic, [None] * len(values), values, partition)


def _shares(places: dict[int, int]) -> dict[int, Share]:
    """The first event's partition also takes whatever has no key."""
    shares: dict[int, Share] = defaultdict(lambda: Share([], others=False))
    first, elsewhere = next(iter(places.values())), []
    for index, partition in places.items():
        if partition != first:
            shares[partition].indexes.append(index)
            elsewhere.append(index)
    return {first: Share(elsewhere, others=True), **shares}
