"""The bytes of a file or a pipe, unpacked if they are compressed."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import cast

import zstandard

from state.errors import UsageError

STANDARD_INPUT = "-"
OnRead = Callable[[int], object] | None
_DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, zstandard.ZstdError, RuntimeError)
_ZSTD_STEP = 1024  # Small, as it can unpack to 32,000 times as much.


def read_chunks(name: str, size: int, on_read: OnRead = None) -> Iterator[bytes]:
    """`on_read` is told each step in bytes on disk."""
    try:
        with nullcontext(sys.stdin.buffer) if name == STANDARD_INPUT else Path(name).open("rb") as opened:
            file, told = cast(io.BufferedReader, opened), 0
            for chunk in _unpacked(name, file, size):
                yield chunk
                if on_read and file.seekable():
                    on_read(file.tell() - told)
                    told = file.tell()
    except _DAMAGED as error:
        raise UsageError(f"can't read {name}: {getattr(error, 'strerror', None) or error}") from None


def _unpacked(name: str, file: io.BufferedReader, size: int) -> Iterator[bytes]:
    start = file.peek(10)
    read: Callable[[int], bytes] = file.read1
    if start.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):
        return _zstd_chunks(file, size)
    if start.startswith(b"\x1f\x8b"):
        read = gzip.GzipFile(fileobj=file).read
    elif start.startswith(b"BZh") and start[4:10] == b"1AY&SY":
        read = bz2.BZ2File(file).read
    elif start.startswith(b"\xfd7zXZ\0"):
        read = lzma.LZMAFile(file).read  # noqa: SIM115
    elif start.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(file)
        read = archive.open(_only_member(name, archive)).read
    return iter(partial(read, size), b"")


def _only_member(name: str, archive: zipfile.ZipFile) -> str:
    members = [one for one in archive.namelist() if not (one.endswith(("/", ".DS_Store")) or "__MACOSX/" in one)]
    if {"[Content_Types].xml", "mimetype"} & set(members):
        raise UsageError(f"{name} is a spreadsheet: save it as CSV.")
    if len(members) != 1:
        raise UsageError(f"{name} is a zip archive of {len(members):,} files: unpack it, and name those to read.")
    return members[0]


def _zstd_chunks(file: io.BufferedReader, size: int) -> Iterator[bytes]:
    """Frame by frame, because the library's own reader takes a file that was cut short for a whole one."""
    frame, chunk = zstandard.ZstdDecompressor().decompressobj(), bytearray()
    while packed := (frame.unused_data if frame.eof else b"") or file.read(_ZSTD_STEP):
        if frame.eof:
            frame = zstandard.ZstdDecompressor().decompressobj()
        chunk += frame.decompress(packed)
        while len(chunk) >= size:
            yield bytes(chunk[:size])
            del chunk[:size]
    if not frame.eof:
        raise EOFError("it was cut short")
    yield bytes(chunk)
