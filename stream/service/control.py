"""A pipeline's control topic: the few decisions that every worker, and every later restore, must make alike."""

from collections.abc import Sequence
from contextlib import closing

import msgspec

from stream.config import PipelineConfig
from stream.kafka.client import Address, Bounds, Client, Messages
from stream.kafka.reading import read_spans

KEPT_FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


class Route(msgspec.Struct, frozen=True, tag="route"):
    """Whether tasks read the input itself, or the sequencer's topic. Of workers that race to decide, the first wins."""

    sequenced: bool
    backlog: dict[str, list[int]] = {}
    """Where each input partition ended when the pipeline first ran."""
    replaces: bool = False

    def backlog_end(self, address: Address, otherwise: int) -> int:
        ends = self.backlog.get(address.topic, [])
        return ends[address.partition] if address.partition < len(ends) else otherwise


class Erasure(msgspec.Struct, frozen=True, tag="erasure"):
    """A request to forget a key, which each task meets once it has read to its offset in `ends`."""

    key: str
    topic_id: str
    ends: list[int]


class Erased(msgspec.Struct, frozen=True, tag="erased"):
    """Where a task met a request. It commits with that task's offset, so a restore can repeat it."""

    lineage: str
    partition: int
    number: int
    offset: int


Entry = Route | Erasure | Erased
_decode = msgspec.json.Decoder(Entry).decode


class ControlLog:
    def __init__(self, client: Client, pipeline: PipelineConfig) -> None:
        self._client, self._address = client, Address(pipeline.own_topic("control"), 0)
        self._read_to = 0
        self.route: Route | None = None
        self.erasures: list[Erasure] = []
        self.erased_at: dict[tuple[str, int, int], int] = {}

    def create(self) -> None:
        self._client.create(self._address.topic, 1, KEPT_FOR_EVER)

    def is_behind(self, bounds: Sequence[Bounds]) -> bool:
        return any(end != self._read_to for _, end in bounds)

    def refresh(self) -> None:
        for start, end in self._client.bounds(self._address.topic):
            for records in read_spans(self._client, {self._address: Bounds(max(start, self._read_to), end)}):
                for value in records.values:
                    self._note(_decode(value))
                self._read_to = records.offsets[-1] + 1
            self._read_to = end

    def append(self, entry: Entry) -> None:
        with closing(self._client.producer()) as producer:
            producer.send(self.messages([entry]))
            producer.confirm()
        self.refresh()

    def messages(self, entries: Sequence[Entry]) -> Messages:
        return Messages(self._address.topic, [None] * len(entries), list(map(msgspec.json.encode, entries)), 0)

    def _note(self, entry: Entry) -> None:
        if isinstance(entry, Erasure):
            self.erasures.append(entry)
        elif isinstance(entry, Erased):
            self.erased_at[entry.lineage, entry.partition, entry.number] = entry.offset
        elif self.route is None or entry.replaces:
            self.route = entry
