"""Files of events, as records. A CSV row becomes a JSON record, so `feed` and `replay` see the same bytes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress
from pathlib import Path

from state.errors import UsageError
from stream.decoding.events import Fields
from stream.decoding.settings import InputSettings
from stream.files.header import find_header, no_header_error
from stream.files.lines import STANDARD_INPUT, Lines, check_readable, numbered_records, read_lines
from stream.files.marks import with_clocks
from stream.files.rows import RowReader
from stream.records import Records
from stream.settings import Definition

__all__ = ["STANDARD_INPUT", "read_records"]

_MAX_TITLE_LINES = 100
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}


def read_records(
    paths: Iterable[Path | str], definition: Definition, on_read: Callable[[int], object] | None = None
) -> Iterator[Records]:
    """Batches from each file in turn, with line numbers as offsets. `on_read` is told each step in bytes on disk."""
    names = [check_readable(path) for path in paths]
    settings, fields = definition.settings().input, definition.fields()
    return chain.from_iterable(_read_file(name, read_lines(name, on_read), settings, fields) for name in names)


def _read_file(name: str, blocks: Iterator[Lines], settings: InputSettings, fields: Fields) -> Iterator[Records]:
    named_json = Path(name.lower().removesuffix(".gz")).suffix in _JSON_SUFFIXES
    opening: list[bytes] = []
    for block in blocks:
        seen = len(opening)
        opening += block.lines
        for place in range(seen, min(len(opening), _MAX_TITLE_LINES)):
            line = opening[place].strip()
            if line in (b"[", b"{", b"[{"):
                raise UsageError(f"{name} spreads JSON over several lines: write one event a line, as `jq -c` does.")
            if line.startswith((b"{", b"[{", b"[ {", b"[]")) or (named_json and line):
                parts = chain([Lines(1, opening)], blocks)
                yield from filter(None, (with_clocks(_json_records(name, part)) for part in parts))
                return
            if header := find_header(opening[place], fields, f"{name}, line {place + 1}"):
                body = chain([Lines(place + 2, opening[place + 1 :])], blocks)
                yield from filter(None, RowReader(name, header, settings).read(body))
                return
        if len(opening) >= _MAX_TITLE_LINES:
            break
    if first := next(filter(bytes.strip, opening), None):
        raise no_header_error(name, first, fields)
    if len(opening) >= _MAX_TITLE_LINES:
        raise UsageError(f"{name} has nothing in its first {_MAX_TITLE_LINES} lines.")


def _json_records(name: str, block: Lines) -> Records:
    if all(map(bytes.strip, block.lines)):
        return Records.of(block.lines, name, block.first)
    filled = list(map(bytes.strip, block.lines))
    numbers = range(block.first, block.first + len(filled))
    return numbered_records(name, list(compress(numbers, filled)), list(compress(block.lines, filled)))
