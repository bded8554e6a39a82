"""What goes into a task and what comes out, the same for Kafka, files and tests."""

from abc import abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import crc32c
import msgspec
import numpy as np

from state.arrays import AnyArray, Ints
from stream.blocks import Block, python_values

MAX_RECORD_BYTES = 1 << 20
_QUOTED_BYTES = 1 << 16
_REQUOTED_BYTES = 512
"""For events after a record's first, or each of thousands would repeat it."""
LATEST = "latest"

Origin = tuple[str, int, int, int]
"""A source, partition, offset and index."""
Lookups = dict[str, dict[str, msgspec.Struct | None]]
"""Values that anyone can read from Redis, by lookup and key. None removes one."""


class Kind(IntEnum):
    EVENT = 0
    LABEL = 1
    CLOCK = 2
    CONTROL = 3


class Clock(msgspec.Struct):
    """The value of a clock record: event time has reached `ts_us`, though the feed is quiet."""

    ts_us: int
    final: bool = False
    """No event follows, so whatever is open may close."""


class Erase(msgspec.Struct):
    """The value of a control record: forget this key."""

    key: str


class Share(NamedTuple):
    """One partition's events, in a mapped record that the sequencer sent whole to several."""

    indexes: list[int]
    others: bool
    """It takes all but these, and so also what is skipped or rejected."""

    def places(self, count: int) -> list[int]:
        every = set(range(count))
        return sorted(every.difference(self.indexes) if self.others else every.intersection(self.indexes))


class Cells(Sequence[bytes]):
    """Rows of a table. Each is a JSON object, made on demand; a decoder can read the typed columns instead."""

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def within_limits(self) -> bool:
        """True only if no row is too long or too deep for a record."""

    @abstractmethod
    def numbers(self, name: str) -> AnyArray | None:
        """As float64 with NaN for null, or as int64. None for any other column."""

    @abstractmethod
    def times_us(self, name: str, zoned_only: bool) -> Ints | None:
        """None unless each cell is a date and time. One without a zone is taken as UTC."""

    @abstractmethod
    def distinct(self, name: str) -> tuple[Ints, bytes]:
        """Each row's place among the distinct cells, and those as JSON: `[{"value": ...}, ...]`."""


@dataclass(slots=True)
class Records:
    """Consecutive records of one partition or file, as parallel sequences."""

    source: str
    partition: int
    offsets: Sequence[int]
    """Kafka offsets, which may have gaps, or line numbers."""
    keys: Sequence[bytes | None]
    times_ms: Sequence[int]
    """Kafka's record times; -1 in a file."""
    values: Sequence[bytes]
    kinds: bytes
    """One `Kind` a record."""
    origins: Sequence[Origin] | None = None
    """Where the sequencer found each record."""
    backlog_end: int = 0
    """The sequencer marked those before this offset as history."""
    shares: Sequence[Share | None] | None = None

    @classmethod
    def of(cls, values: Sequence[bytes], source: str = "", first: int = 0, kind: Kind = Kind.EVENT) -> "Records":
        count = len(values)
        return cls(source, 0, range(first, first + count), [None] * count, [-1] * count, values, bytes([kind]) * count)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, span: slice) -> "Records":
        parallel = self.offsets[span], self.keys[span], self.times_ms[span], self.values[span], self.kinds[span]
        sequenced = self.origins and self.origins[span], self.backlog_end, self.shares and self.shares[span]
        return Records(self.source, self.partition, *parallel, *sequenced)

    def digest(self, earlier: int) -> int:
        """Continue a checksum of values. A table's rows add nothing: only a topic is ever read again to check one."""
        if isinstance(self.values, Cells):
            return earlier
        return crc32c.crc32c(b"\n".join([*self.values, b""]), earlier)

    def before(self, offset: int) -> "Records":
        return self[: bisect_left(self.offsets, offset)]


class Rejection(msgspec.Struct, gc=False):
    reason: str
    """One of a fixed set of words, so that it can label a metric."""
    detail: str
    source: str
    partition: int
    offset: int
    index: int
    """The event's place in its record."""
    content: str
    truncated: bool


@dataclass(slots=True)
class Outputs:
    """Messages in event order, not yet encoded, each prediction and drift record beside its key.

    A pipeline adds all its predictions to `blocks`, or else all to `predictions` and `prediction_keys`. Reading
    either of those turns the blocks into Structs, once.
    """

    blocks: list[Block] = field(default_factory=list)
    """None of them is empty."""
    causes: list[tuple[Records, Ints]] = field(default_factory=list, compare=False, repr=False)
    """For each run of predictions, in order: some records, and the position there of each prediction's own."""
    drift: list[msgspec.Struct] = field(default_factory=list)
    drift_keys: list[str] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
    accepted: int = 0
    alarms: Counter[str] = field(default_factory=Counter)
    """Drift alarms by what they watch: one of a fixed set of words, such as "error" or "feature"."""
    skipped: Counter[str] = field(default_factory=Counter)
    """Heartbeats and the like, by the reason that the mapping gives."""
    mapped: bool = False
    """A mapping found the events, so they can't be cut out of their records."""
    _predictions: list[msgspec.Struct] = field(default_factory=list)
    _prediction_keys: list[str] = field(default_factory=list)
    _unpacked: int = 0

    @property
    def predictions(self) -> list[msgspec.Struct]:
        self._unpack()
        return self._predictions

    @property
    def prediction_keys(self) -> list[str]:
        self._unpack()
        return self._prediction_keys

    @property
    def prediction_count(self) -> int:
        return sum([block.size for block in self.blocks]) or len(self._predictions)

    def last_time_us(self, otherwise: int) -> int:
        """That of the last prediction."""
        if self.blocks:
            return int(np.asarray(self.blocks[-1].column("ts_us"))[-1])
        return getattr(self._predictions[-1], "ts_us", otherwise) if self._predictions else otherwise

    def _unpack(self) -> None:
        while self._unpacked < len(self.blocks):
            block = self.blocks[self._unpacked]
            self._predictions += block.messages()
            self._prediction_keys += python_values(block.keys, block.size)
            self._unpacked += 1

    def keyed(self, stream: str) -> tuple[Sequence[str], Sequence[msgspec.Struct]]:
        """The keys and messages of "predictions", "drift" or "rejected"."""
        if stream == "rejected":
            return [f"{one.source}/{one.partition}" for one in self.rejected], self.rejected
        return (self.drift_keys, self.drift) if stream == "drift" else (self.prediction_keys, self.predictions)

    def reject(self, records: Records, record: int, index: int, reason: str, detail: str) -> None:
        """Reject event `index` of the record at position `record` in the batch."""
        value = records.values[record]
        quoted = _REQUOTED_BYTES if index else _QUOTED_BYTES
        content = value[:quoted].decode(errors="backslashreplace")
        own = records.source, records.partition, records.offsets[record], 0
        source, partition, offset, first = records.origins[record] if records.origins else own
        position = source, partition, offset, first + index
        self.rejected.append(Rejection(reason, detail[:500], *position, content, len(value) > quoted))
