"""The stored format: a manifest, and an ordered list of chunks of rows in which a row's last copy counts.

docs/state-format.md describes the bytes.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import crc32c
import lz4.block
import msgspec

from state.errors import CheckpointError

FORMAT_VERSION = 1
_MAGIC = b"DRIFTLINE"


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

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.chunks)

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

    @property
    def size(self) -> int:
        return sum(map(len, self.columns.values()))

    def encode(self) -> bytes:
        return seal(msgspec.msgpack.encode(self))

    @classmethod
    def decode(cls, sealed: bytes, name: str) -> "Chunk":
        chunk = msgspec.msgpack.decode(unseal(sealed, f"chunk {name}"), type=cls)
        if chunk.name != name:
            raise CheckpointError(f"chunk {name} is damaged: it holds another chunk's rows")
        return chunk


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
    pause: Callable[[int], object] | None = None
    """Called between chunks, with the size of the last."""

    def encoded(self) -> Iterator[tuple[str, bytes]]:
        """The name and the bytes of each added chunk."""
        for chunk in self.added:
            yield chunk.name, chunk.encode()
            if self.pause and chunk is not self.added[-1]:
                self.pause(chunk.size)

    def as_checkpoint(self) -> Checkpoint:
        assert len(self.added) == len(self.manifest.chunks), "it needs earlier chunks too"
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
