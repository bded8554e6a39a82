"""A full copy of a task's checkpoint in a Kafka topic, for when Redis has lost its own."""

import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from itertools import chain

import msgspec

from state.checkpoint import Changes, Checkpoint, Manifest
from state.errors import CheckpointError
from stream.config import PipelineConfig
from stream.kafka.client import Address, Bounds, BrokerError, Client, Messages
from stream.kafka.reading import read_spans
from stream.service.commit import commit
from stream.service.control import KEPT_FOR_EVER
from stream.service.pacing import PacedWrites
from stream.service.restore import is_ahead
from stream.task import Stamp, Task

log = logging.getLogger("driftline")

_MANIFEST = b"manifest"
_PIECE_BYTES = 500_000
_SOONEST_S = 10.0
_BYTES_PER_S = 200_000


def create_snapshot_topic(client: Client, pipeline: PipelineConfig, partitions: int) -> None:
    """A partition for each task."""
    client.create(pipeline.own_topic("snapshots"), partitions, KEPT_FOR_EVER | {"segment.bytes": str(64 << 20)})
    client.widen(pipeline.own_topic("snapshots"), partitions)


def write_snapshot(
    client: Client, pipeline: PipelineConfig, partition: int, copy: Changes, only_forwards: bool = False
) -> None:
    """One transaction. Then earlier snapshots are deleted, and erased keys with them."""
    address = Address(pipeline.own_topic("snapshots"), partition)
    with closing(client.producer(f"{pipeline.group}.snapshot.{partition}")) as producer:

        def pieces() -> Iterator[Messages]:
            named = ((name.encode(), sealed) for name, sealed in copy.encoded())
            for name, sealed in chain([(_MANIFEST, copy.manifest.encode())], named):
                cut = [sealed[start : start + _PIECE_BYTES] for start in range(0, len(sealed), _PIECE_BYTES)]
                yield Messages(address.topic, [name, *[None] * (len(cut) - 1)], cut, partition)
                producer.confirm()  # Or the whole state would queue up in the client.

        # Read after taking the transactional id: whoever writes a later snapshot from here on fences this one.
        older = client.bounds(address.topic)[partition]
        if only_forwards and (kept := _first_manifest(client, address, older)) and is_ahead(kept, copy.manifest):
            return
        commit(producer, pieces(), {}, None)
    client.trim(address, older.end)


def _first_manifest(client: Client, address: Address, span: Bounds) -> Manifest | None:
    """That of the oldest snapshot still kept, without fetching its rows. None if it is absent or damaged."""
    pieces: list[bytes] = []
    for records in read_spans(client, {address: span}):
        for key, value in zip(records.keys, records.values, strict=True):
            if key and pieces:
                return _readable(pieces)
            pieces.append(value)
    return _readable(pieces)


def _readable(pieces: list[bytes]) -> Manifest | None:
    try:
        return Manifest.decode(b"".join(pieces))
    except (CheckpointError, msgspec.DecodeError):
        return None


def read_snapshot(client: Client, pipeline: PipelineConfig, partition: int) -> Checkpoint | None:
    address = Address(pipeline.own_topic("snapshots"), partition)
    parts: list[list[bytes]] = []
    spans = {Address(address.topic, n): span for n, span in enumerate(client.bounds(address.topic)) if n == partition}
    for records in read_spans(client, spans):
        for key, value in zip(records.keys, records.values, strict=True):
            if key == _MANIFEST:
                parts = [[value]]
            elif not parts:
                raise CheckpointError(f"the snapshot in {address.topic} is damaged: its beginning was deleted")
            elif key:
                parts.append([value])
            else:
                parts[-1].append(value)
    if not parts:
        return None
    return Checkpoint(Manifest.decode(b"".join(parts[0])), map(b"".join, parts[1:]))


class Snapshotter:
    """Small states are copied often and large ones seldom, so that snapshots take a small share of the network."""

    def __init__(self, write: Callable[[Changes], None], background: PacedWrites, now: float) -> None:
        self._write, self._background = write, background
        self._writing: Future[None] | None = None
        self._stamp: Stamp | None = None
        self._started_at = self.saved_at = now
        self._size = 0

    def settle(self, wait: bool = False) -> bool:
        if self._writing and (wait or self._writing.done()):
            if not self._writing.done():
                self._background.hurry()
            writing, self._writing = self._writing, None
            try:
                writing.result()
                self.saved_at = self._started_at
            except BrokerError as error:
                log.warning("can't write a snapshot, and will try again: %s", error)
                self._stamp = None
        return self._writing is None

    def due(self, task: Task, size: int, longest_s: float, now: float) -> bool:
        if not self.settle():
            return False
        if task.journal.drafting_copy:
            return True
        if task.stamp == self._stamp:
            self.saved_at = now
            return False
        return now - self._started_at >= min(max(_SOONEST_S, max(size, self._size) / _BYTES_PER_S), longest_s)

    def start(
        self, task: Task, now: float, still_owner: Callable[[], bool] = lambda: True, allowance: float = math.inf
    ) -> None:
        """Copy more of `task`, all of whose work Kafka has committed, and write it once all is copied."""
        self.settle(wait=True)
        if task.stamp == self._stamp and not task.journal.drafting_copy:
            return
        if copy := task.draft_copy(allowance):
            self._started_at, self._size = now, copy.manifest.size
            if still_owner():
                self._stamp, self._writing = task.stamp, self._background.submit(self._write, copy)
