"""Turning tables into the chunks of a checkpoint, and back.

A save adds chunks for the changed rows and retires a proportionate number of the oldest, so that its cost follows
the change and not the size of the state.
"""

import math
import uuid
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from state.arrays import Ints
from state.checkpoint import Changes, Checkpoint, Chunk, ChunkEntry, Manifest, TableEntry
from state.columns import Fixed
from state.errors import CheckpointError
from state.sweep import Sweep, effort
from state.table import Table

CHUNK_BYTES = 1 << 20
_STORED_PER_LIVE_ROW = 1.5
_MAX_SMALL_CHUNKS = 64


class _Stored(NamedTuple):
    entry: ChunkEntry
    rows: Ints
    small: bool


class Journal:
    """Turns a task's tables into chunks and back, and remembers which chunk holds each row.

    A draft takes several calls, between which the tables may change. It holds them as they are at the last call.
    """

    def __init__(self, tables: dict[str, Table]) -> None:
        self._tables = tables
        self._saving, self._copying = Sweep(tables), Sweep(tables)
        self.start_over()

    def start_over(self) -> None:
        """Drop the drafts, and make the next changes a complete checkpoint that needs no earlier chunk."""
        self._chunks: dict[str, deque[_Stored]] = {name: deque() for name in self._tables}
        self._copies = {name: Fixed(np.int32) for name in self._tables}
        self._added: list[Chunk] = []
        self._copied: list[tuple[ChunkEntry, Chunk]] = []
        self._saving.abandon()
        self._copying.abandon()
        self.complete_next = True

    @property
    def drafting_changes(self) -> bool:
        return self._saving.under_way

    @property
    def drafting_copy(self) -> bool:
        return self._copying.under_way

    @property
    def drafting(self) -> bool:
        return self._saving.under_way or self._copying.under_way

    def owed_effort(self) -> int:
        """What the next changes will take to copy and write, in bytes of a plain array."""
        self._collect()
        tables = self._tables.items()
        return sum(int(effort(table, self._saving.owed(name).nonzero()[0]).sum()) for name, table in tables)

    def changes(self, header: dict[str, Any]) -> Changes:
        changes = self.draft_changes(header, math.inf)
        assert changes is not None
        return changes

    def draft_changes(self, header: dict[str, Any], allowance: float) -> Changes | None:
        """Copy about `allowance` bytes more of the changed rows. None until all are copied."""
        self._collect()
        if not self._saving.under_way:
            if self.complete_next:
                self._saving.owe_all()
            for name in self._tables:
                self._retire(name)
        for name, rows in self._saving.advance(allowance, CHUNK_BYTES):
            entry, chunk = _chunk_of(name, self._tables[name], rows)
            self._note(entry, rows)
            self._added.append(chunk)
        if self._saving.under_way:
            return None
        added, self._added, self.complete_next = self._added, [], False
        entries = [stored.entry for chunks in self._chunks.values() for stored in chunks]
        return Changes(Manifest(header, _describe(self._tables), entries), added)

    def draft_copy(self, header: dict[str, Any], allowance: float) -> Changes | None:
        """The same for all rows, leaving the next changes as they are."""
        self._collect()
        if not self._copying.under_way:
            self._copying.owe_all()
        parts = self._copying.advance(allowance, CHUNK_BYTES)
        self._copied += (_chunk_of(name, self._tables[name], rows) for name, rows in parts)
        if self._copying.under_way:
            return None
        copied, self._copied = self._copied, []
        return _complete(self._tables, header, copied)

    def _collect(self) -> None:
        for name, table in self._tables.items():
            if len(rows := table.changed.nonzero()[0]):
                table.changed[rows] = False
                self._saving.owe(name, rows)
                if self._copying.under_way:
                    self._copying.owe(name, rows)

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
            chunk = Chunk.decode(sealed, entry.name)
            rows = np.frombuffer(chunk.rows, np.int64).copy()
            keys[entry.table][rows] = chunk.keys
            live = np.array([key is not None for key in chunk.keys], np.bool_)
            kept, deleted = rows[live], rows[~live]
            for name, column in self._tables[entry.table].columns.items():
                if len(deleted):
                    column.clear(deleted)
                column.put(kept, chunk.columns[name])
            self._note(entry, rows)
        for name, table in self._tables.items():
            table.restore(keys[name].tolist(), manifest.tables[name].uses, manifest.tables[name].evictions)
        self._saving, self.complete_next = Sweep(self._tables), False

    def _note(self, entry: ChunkEntry, rows: Ints) -> None:
        table, copies = self._tables[entry.table], self._copies[entry.table]
        if len(copies.array) < len(table.changed):
            copies.grow(len(table.changed))
        copies.array[rows] += 1
        self._chunks[entry.table].append(_Stored(entry, rows, effort(table, rows).sum() < CHUNK_BYTES // 2))

    def _retire(self, name: str) -> None:
        """Drop some of the oldest chunks, and owe the rows that had their only copy there."""
        table, chunks = self._tables[name], self._chunks[name]
        copies, owed = self._copies[name].array, self._saving.owed(name)
        changed = int(np.count_nonzero(owed))
        stored = changed + sum(chunk.entry.rows for chunk in chunks)
        small = sum(chunk.small for chunk in chunks)
        # Retiring in step with writing spreads the cleaning evenly, where a periodic full copy would come in bursts.
        allowance = 2 * changed
        while chunks and allowance > 0:
            rows = chunks[0].rows
            orphans = rows[(copies[rows] == 1) & ~owed[rows] & table.live[rows]]
            if len(orphans) and stored <= _STORED_PER_LIVE_ROW * len(table) and small <= _MAX_SMALL_CHUNKS:
                break
            copies[rows] -= 1
            owed[orphans] = True
            stored -= len(rows) - len(orphans)
            small -= chunks.popleft().small
            allowance -= len(orphans)


def complete_copy(tables: dict[str, Table], header: dict[str, Any]) -> Changes:
    """All rows at once, leaving the tracking of changes as it is."""
    sweep = Sweep(tables)
    sweep.owe_all()
    parts = sweep.advance(math.inf, CHUNK_BYTES)
    return _complete(tables, header, [_chunk_of(name, tables[name], rows) for name, rows in parts])


def _complete(tables: dict[str, Table], header: dict[str, Any], parts: list[tuple[ChunkEntry, Chunk]]) -> Changes:
    return Changes(Manifest(header, _describe(tables), [entry for entry, _ in parts]), [chunk for _, chunk in parts])


def _chunk_of(name: str, table: Table, rows: Ints) -> tuple[ChunkEntry, Chunk]:
    keys, live = list(map(table.keys.__getitem__, rows.tolist())), rows[table.live[rows]]
    columns = {title: column.take(live) for title, column in table.columns.items()}
    chunk = Chunk(uuid.uuid4().hex, memoryview(rows.tobytes()), keys, columns)
    return ChunkEntry(chunk.name, name, len(rows), chunk.size), chunk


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
