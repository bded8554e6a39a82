"""The stored format: a manifest, and an ordered list of chunks of rows in which a row's last copy counts.

A save adds chunks for the changed rows and retires a proportionate number of the oldest, so that its cost follows
the change and not the size of the state. docs/state-format.md describes the bytes.
"""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import crc32c
import lz4.block
import msgspec
import numpy as np

from state.arrays import Ints
from state.columns import Fixed
from state.errors import CheckpointError
from state.table import Table

FORMAT_VERSION = 1
CHUNK_BYTES = 4 << 20
_MAGIC = b"DRIFTLINE"
_STORED_PER_LIVE_ROW = 1.5
_MAX_SMALL_CHUNKS = 64


class ChunkEntry(msgspec.Struct, frozen=True, array_like=True):
    name: str
    table: str
    rows: int
    size: int
    """Bytes before compression."""


class TableEntry(msgspec.Struct, frozen=True):
    layouts: dict[str, str]
    keys: int
    rows: int
    uses: int
    evictions: int


class Manifest(msgspec.Struct, frozen=True):
    header: dict[str, Any]
    tables: dict[str, TableEntry]
    chunks: list[ChunkEntry]

    def encode(self) -> bytes:
        return seal(msgspec.json.encode(self))

    @classmethod
    def decode(cls, sealed: bytes) -> "Manifest":
        return msgspec.json.decode(unseal(sealed, "the manifest"), type=cls)


class Chunk(msgspec.Struct, frozen=True):
    name: str
    rows: memoryview
    keys: list[str | None]
    """None marks a deleted row, which the columns leave out."""
    columns: dict[str, memoryview]

    def encode(self) -> bytes:
        return seal(msgspec.msgpack.encode(self))


@dataclass(frozen=True)
class Checkpoint:
    manifest: Manifest
    chunks: Iterable[bytes]
    """Encoded, in the manifest's order."""


@dataclass(frozen=True)
class Changes:
    """A new manifest, and copies of the rows that it adds. Another thread can encode and write them."""

    manifest: Manifest
    added: list[Chunk]

    @property
    def complete(self) -> bool:
        return len(self.added) == len(self.manifest.chunks)

    def as_checkpoint(self) -> Checkpoint:
        assert self.complete
        return Checkpoint(self.manifest, (chunk.encode() for chunk in self.added))


def seal(content: bytes) -> bytes:
    body = lz4.block.compress(content)
    return b"".join([_MAGIC, FORMAT_VERSION.to_bytes(2), crc32c.crc32c(body).to_bytes(4), body])


def unseal(sealed: bytes, what: str) -> bytes:
    if not sealed.startswith(_MAGIC):
        raise CheckpointError(f"{what} is damaged, or is not driftline state")
    rest = memoryview(sealed)[len(_MAGIC) :]
    version, checksum, body = int.from_bytes(rest[:2]), int.from_bytes(rest[2:6]), rest[6:]
    if version > FORMAT_VERSION:
        raise CheckpointError(f"{what} has format {version} and this release reads {FORMAT_VERSION}: upgrade driftline")
    if version < 1 or not body or crc32c.crc32c(body) != checksum:
        raise CheckpointError(f"{what} is damaged: its checksum is wrong")
    return bytes(lz4.block.decompress(body))


class Journal:
    """Turns a task's tables into chunks and back, and remembers which chunk holds each row."""

    def __init__(self, tables: dict[str, Table]) -> None:
        self._tables = tables
        self._chunks: dict[str, list[tuple[ChunkEntry, Ints]]] = {}
        self._copies: dict[str, Fixed] = {}
        self.start_over()

    def start_over(self) -> None:
        """Make the next changes a complete checkpoint that needs no earlier chunk."""
        self._chunks = {name: [] for name in self._tables}
        self._copies = {name: Fixed(np.int32) for name in self._tables}
        self._complete_next = True

    def changes(self, header: dict[str, Any]) -> Changes:
        added = []
        for name, table in self._tables.items():
            rows = table.live_rows() if self._complete_next else self._rows_to_write(name, table)
            table.changed[:] = False
            for entry, chunk, part in _chunks_of(name, table, rows):
                self._note(entry, part)
                added.append(chunk)
        self._complete_next = False
        entries = [entry for chunks in self._chunks.values() for entry, _ in chunks]
        return Changes(Manifest(header, _describe(self._tables), entries), added)

    def load(self, checkpoint: Checkpoint) -> None:
        """Fill tables that have learned nothing yet."""
        manifest = checkpoint.manifest
        _check_layouts(manifest.tables, _describe(self._tables))
        keys = {name: np.full(entry.rows, None) for name, entry in manifest.tables.items()}
        for name, table in self._tables.items():
            table.reach(manifest.tables[name].rows)
        chunks = iter(checkpoint.chunks)
        for entry in manifest.chunks:
            if (sealed := next(chunks, None)) is None:
                raise CheckpointError(f"the state is incomplete: chunk {entry.name} is missing")
            chunk = msgspec.msgpack.decode(unseal(sealed, f"chunk {entry.name}"), type=Chunk)
            if chunk.name != entry.name:
                raise CheckpointError(f"chunk {entry.name} is damaged: it holds another chunk's rows")
            rows = np.frombuffer(chunk.rows, np.int64).copy()
            keys[entry.table][rows] = chunk.keys
            live = _is_live(chunk.keys)
            for name, column in self._tables[entry.table].columns.items():
                column.clear(rows[~live])
                column.put(rows[live], chunk.columns[name])
            self._note(entry, rows)
        for name, table in self._tables.items():
            table.restore(keys[name].tolist(), manifest.tables[name].uses, manifest.tables[name].evictions)
        self._complete_next = False

    def _note(self, entry: ChunkEntry, rows: Ints) -> None:
        copies, capacity = self._copies[entry.table], len(self._tables[entry.table].changed)
        if len(copies.array) < capacity:
            copies.grow(capacity)
        copies.array[rows] += 1
        self._chunks[entry.table].append((entry, rows))

    def _rows_to_write(self, name: str, table: Table) -> Ints:
        """The changed rows, and those whose only copy is in a chunk that is being retired."""
        chunks, copies = self._chunks[name], self._copies[name].array
        changed = int(np.count_nonzero(table.changed))
        stored = changed + sum(entry.rows for entry, _ in chunks)
        small = sum(entry.size < CHUNK_BYTES // 2 for entry, _ in chunks)
        # Retiring in step with writing spreads the cleaning evenly, where a periodic full copy would stall the feed.
        allowance = 2 * changed
        while chunks and allowance > 0 and (stored > _STORED_PER_LIVE_ROW * len(table) or small > _MAX_SMALL_CHUNKS):
            entry, rows = chunks.pop(0)
            copies[rows] -= 1
            orphans = rows[(copies[rows] == 0) & ~table.changed[rows]]
            orphans = orphans[_is_live([table.keys[row] for row in orphans.tolist()])]
            table.changed[orphans] = True
            stored -= entry.rows - len(orphans)
            small -= entry.size < CHUNK_BYTES // 2
            allowance -= len(orphans)
        return np.flatnonzero(table.changed)


def complete_copy(tables: dict[str, Table], header: dict[str, Any]) -> Changes:
    """All rows, leaving the tracking of changes as it is."""
    parts = [part for name, table in tables.items() for part in _chunks_of(name, table, table.live_rows())]
    return Changes(Manifest(header, _describe(tables), [part[0] for part in parts]), [part[1] for part in parts])


def _chunks_of(name: str, table: Table, rows: Ints) -> Iterator[tuple[ChunkEntry, Chunk, Ints]]:
    if not len(rows):
        return
    sizes = np.sum([column.sizes(rows) for column in table.columns.values()], axis=0)
    borders = np.flatnonzero(np.diff(np.cumsum(sizes) // CHUNK_BYTES)) + 1
    for part in np.split(rows, borders):
        keys = [table.keys[row] for row in part.tolist()]
        live = part[_is_live(keys)]
        columns = {title: column.take(live) for title, column in table.columns.items()}
        chunk = Chunk(uuid.uuid4().hex, memoryview(part.tobytes()), keys, columns)
        yield ChunkEntry(chunk.name, name, len(part), sum(map(len, columns.values()))), chunk, part


def _is_live(keys: list[str | None]) -> Any:
    return np.array([key is not None for key in keys], np.bool_)


def _describe(tables: dict[str, Table]) -> dict[str, TableEntry]:
    return {
        name: TableEntry(
            {title: column.layout for title, column in table.columns.items()},
            len(table),
            len(table.keys),
            table.uses,
            table.evictions,
        )
        for name, table in tables.items()
    }


def _check_layouts(stored: dict[str, TableEntry], wanted: dict[str, TableEntry]) -> None:
    def flatten(tables: dict[str, TableEntry]) -> set[tuple[str, str]]:
        return {(f"{name}.{title}", form) for name, entry in tables.items() for title, form in entry.layouts.items()}

    if different := flatten(stored) ^ flatten(wanted):
        raise CheckpointError(f"the stored column {min(different)[0]} is not laid out as this release expects")
