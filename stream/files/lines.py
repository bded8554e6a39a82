"""A file or a pipe, as blocks of whole lines, in bounded memory."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from state.errors import UsageError
from stream.files.unpack import STANDARD_INPUT
from stream.records import MAX_RECORD_BYTES, Records

BLOCK_BYTES = 1 << 19
_OTHER_FORMATS = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "is UTF-16 text: save it as UTF-8",
    (b"\xd0\xcf\x11\xe0",): "is a spreadsheet: save it as CSV",
    (b"PK\x03\x04", b"\x1f\x8b"): "is compressed twice: unpack it",
}


class Lines(NamedTuple):
    first: int
    """The number of the first, counting from 1."""
    lines: list[bytes]


def numbered_records(name: str, numbers: Sequence[int], values: Sequence[bytes]) -> Records:
    return replace(Records.of(values, name), offsets=numbers)


def check_readable(path: Path | str) -> str:
    """Its name. A slip in the last of many names should stop a run before it starts."""
    name = str(path)
    if name != STANDARD_INPUT and (Path(name).is_dir() or not Path(name).exists()):
        raise UsageError(f"can't read {name}: {'it is a folder' if Path(name).is_dir() else 'there is no such file'}.")
    return name


def split_lines(name: str, chunks: Iterable[bytes]) -> Iterator[Lines]:
    """Whatever has arrived, without waiting for more. A line too long for a record is cut, but stays too long."""
    number, unfinished = 1, b""
    for chunk in chunks:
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
