"""A file or a pipe, as blocks of whole lines, in bounded memory."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

from state.errors import UsageError
from stream.records import MAX_RECORD_BYTES, Records

STANDARD_INPUT = "-"
BLOCK_BYTES = 1 << 19
_OTHER_FORMATS = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "is UTF-16 text: save it as UTF-8",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a spreadsheet or a zip archive: save or unpack it as CSV",
    (b"PAR1",): "is Parquet: write it as CSV, or pass its data frame to stream.replay.replay_frame",
    (b"\x1f\x8b",): "is compressed: unpack it, or give it a name that ends in .gz",
}


class Lines(NamedTuple):
    first: int
    """The number of the first, counting from 1."""
    lines: list[bytes]


def numbered_records(name: str, numbers: Sequence[int], values: list[bytes]) -> Records:
    return replace(Records.of(values, name), offsets=numbers)


def check_readable(path: Path | str) -> str:
    """Its name. A slip in the last of many names should stop a run before it starts."""
    name = str(path)
    if name != STANDARD_INPUT and (Path(name).is_dir() or not Path(name).exists()):
        raise UsageError(f"can't read {name}: {'it is a folder' if Path(name).is_dir() else 'there is no such file'}.")
    return name


def read_lines(name: str, on_read: Callable[[int], object] | None = None) -> Iterator[Lines]:
    """Whatever has arrived, without waiting for more. A line too long for a record is cut, but stays too long."""
    number, unfinished = 1, b""
    for chunk in _chunks(name, on_read):
        text = unfinished + chunk
        # A carriage return at the very end may be half of a line break.
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        unfinished = text[end:]
        if len(unfinished) > 2 * MAX_RECORD_BYTES:
            unfinished = unfinished[: 2 * MAX_RECORD_BYTES] + unfinished[-1:]
        if lines := _split(name, text[:end], number):
            yield Lines(number, lines)
            number += len(lines)
    if lines := _split(name, unfinished, number):
        yield Lines(number, lines)


def _split(name: str, text: bytes, number: int) -> list[bytes]:
    if number == 1:
        for signatures, advice in _OTHER_FORMATS.items():
            if text.startswith(signatures):
                raise UsageError(f"{name} {advice}.")
    lines = text.splitlines()
    if codecs.BOM_UTF8[:1] in text:  # Files that were joined keep a mark at each seam.
        return [line.removeprefix(codecs.BOM_UTF8) for line in lines]
    return lines


def _chunks(name: str, on_read: Callable[[int], object] | None) -> Iterator[bytes]:
    try:
        with nullcontext(sys.stdin.buffer) if name == STANDARD_INPUT else Path(name).open("rb") as opened:
            file, told = cast(io.BufferedReader, opened), 0
            read = gzip.GzipFile(fileobj=file).read if name.lower().endswith(".gz") else file.read1
            while chunk := read(BLOCK_BYTES):
                yield chunk
                if on_read and file.seekable():
                    on_read(file.tell() - told)
                    told = file.tell()
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"can't read {name}: {getattr(error, 'strerror', None) or error}") from None
