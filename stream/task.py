"""The one engine: a task takes one ordered partition's records and returns outputs. It knows no Kafka or Redis."""

import re
from bisect import bisect_left
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from state.checkpoint import Changes, Checkpoint
from state.journal import Journal, complete_copy
from stream.pipelines import pipeline_class
from stream.records import Clock, Erase, Kind, Outputs, Records
from stream.settings import Definition

_CLOCK_OR_CONTROL = re.compile(b"[%c%c]" % (Kind.CLOCK, Kind.CONTROL))


class Stamp(msgspec.Struct, frozen=True, kw_only=True):
    """Which model this is, and exactly what it has read. It goes with each Kafka commit and each checkpoint."""

    lineage: str = ""
    fingerprint: str = ""
    topic_id: str = ""
    partitions: int = 1
    start: int = 0
    """The offset at which the lineage began."""
    backlog_end: int = 0
    """Records before this offset were history when it began."""
    offset: int = 0
    """The next offset to read."""
    count: int = 0
    digest: int = 0
    erasures: int = 0
    """How many of the control topic's requests it has met."""
    imported: bool = False
    """The lineage began with learned state, so the log alone can't rebuild it."""


class Header(msgspec.Struct):
    """What a checkpoint holds beside its tables."""

    stamp: Stamp
    definition: Definition


class Task:
    def __init__(self, definition: Definition, stamp: Stamp | None = None) -> None:
        self.definition = definition
        self.stamp = stamp or Stamp(fingerprint=definition.fingerprint())
        self.pipeline = pipeline_class(definition.kind)(definition.settings())
        self.journal = Journal(self.pipeline.tables)

    @classmethod
    def restore(cls, checkpoint: Checkpoint, wanted: Definition | None = None, any_input: bool = False) -> "Task":
        """Resume a checkpoint, provided that `wanted` asks for the model that it holds.

        `any_input` lets the mapping change, which is safe only where no record will be learned again in silence.
        """
        header = read_header(checkpoint.manifest.header)
        stored = header.definition.reading_as(wanted) if wanted and any_input else header.definition
        definition = stored.continued_as(wanted) if wanted else stored
        if not wanted:
            definition.require_configured_plugins()
        task = cls(definition, header.stamp)
        task.journal.load(checkpoint)
        return task

    def changes(self) -> Changes:
        """Hand over the rows that changed since the last call."""
        return self.journal.changes(self._header())

    def copy(self) -> Changes:
        """All rows, leaving `changes` as it is."""
        return complete_copy(self.pipeline.tables, self._header())

    def draft_changes(self, allowance: float) -> Changes | None:
        """`changes` over several calls, each of which copies about `allowance` bytes. None until the last."""
        return self.journal.draft_changes(self._header(), allowance)

    def draft_copy(self, allowance: float) -> Changes | None:
        """`copy`, in the same way."""
        return self.journal.draft_copy(self._header(), allowance)

    def _header(self) -> Any:
        return msgspec.to_builtins(Header(self.stamp, self.definition))

    def skip_to(self, offset: int) -> None:
        """Pass offsets that hold no record."""
        self.stamp = replace(self.stamp, offset=max(offset, self.stamp.offset))

    def erase(self, key: str) -> Outputs:
        """Apply a control record between two offsets."""
        self.stamp = replace(self.stamp, erasures=self.stamp.erasures + 1)
        return self.process(Records.of([msgspec.json.encode(Erase(key))], "", self.stamp.offset - 1, Kind.CONTROL))

    def process(self, records: Records) -> Outputs:
        outputs = Outputs()
        if not records:
            return outputs
        for table in self.pipeline.tables.values():
            table.departed = []
        history = bisect_left(records.offsets, max(self.stamp.backlog_end, records.backlog_end))
        if 0 < history < len(records):
            self._apply(records[:history], outputs, catch_up=True)
            self._apply(records[history:], outputs, catch_up=False)
        else:
            self._apply(records, outputs, catch_up=history > 0)
        # Each stage rejects in turn, so without this the order would depend on where batches begin.
        outputs.rejected.sort(key=attrgetter("source", "partition", "offset", "index"))
        self.stamp = replace(
            self.stamp,
            offset=records.offsets[-1] + 1,
            count=self.stamp.count + len(records),
            digest=records.digest(self.stamp.digest),
        )
        return outputs

    def _apply(self, records: Records, outputs: Outputs, catch_up: bool) -> None:
        start = 0
        for match in _CLOCK_OR_CONTROL.finditer(records.kinds):
            place = match.start()
            if place > start:
                self.pipeline.process(records[start:place], outputs, catch_up)
            if records.kinds[place] == Kind.CLOCK:
                earlier = outputs.prediction_count
                self.pipeline.advance(msgspec.json.decode(records.values[place], type=Clock), outputs, catch_up)
                outputs.causes.append((records, np.full(outputs.prediction_count - earlier, place)))
            else:
                self.pipeline.erase(msgspec.json.decode(records.values[place], type=Erase).key)
                self.journal.start_over()  # Older chunks and drafts still hold the key.
            start = place + 1
        if start < len(records):
            self.pipeline.process(records[start:] if start else records, outputs, catch_up)


def read_header(header: dict[str, Any]) -> Header:
    return msgspec.convert(header, Header)
