"""Files of events, as records. A row stands for a JSON record, so `feed` and `replay` see the same events."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, compress
from pathlib import Path

from state.errors import UsageError
from stream.decoding.events import Fields
from stream.decoding.settings import InputSettings
from stream.files import lines
from stream.files.header import find_header, no_header_error
from stream.files.layout import Expected
from stream.files.lines import Lines, check_readable, numbered_records, split_lines
from stream.files.marks import AS_LEARNED, with_clocks
from stream.files.order import KeepOrder, Route, Source, in_time_order, sample_places
from stream.files.rows import RowReader
from stream.files.tables import PARQUET_MARK, parquet_records
from stream.files.unpack import STANDARD_INPUT, OnRead, read_chunks
from stream.pipelines import pipeline_class
from stream.records import Records
from stream.settings import Definition

__all__ = ["STANDARD_INPUT", "read_records"]

_MAX_TITLE_LINES = 100
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}


def read_records(
    paths: Iterable[Path | str],
    definition: Definition,
    on_read: OnRead = None,
    route: Route | None = None,
    as_written: bool = False,
) -> Iterator[Records]:
    """Batches in time order, unless `as_written`. A record's line number is its offset, or else is in its origin.

    `on_read` is told each step in bytes on disk. `route` saves building a pipeline to read the times.
    """
    settings, fields = definition.settings(), definition.fields()
    sources = [_source(check_readable(path), settings.input, fields, on_read) for path in paths]
    if as_written or settings.input.order == "file":
        return chain.from_iterable(source.read() for source in sources)
    route = route or pipeline_class(definition.kind)(settings).route
    return in_time_order(sources, route, always=settings.input.order == "time")


def _source(name: str, settings: InputSettings, fields: Fields, on_read: OnRead) -> Source:
    read = partial(_read_file, Expected(name, settings, fields))
    again = name != STANDARD_INPUT and Path(name).is_file()
    return Source(name, partial(read, on_read, False), partial(read, None, True) if again else None)


def _read_file(expected: Expected, on_read: OnRead, sample: bool) -> Iterator[Records]:
    chunks = read_chunks(expected.name, lines.BLOCK_BYTES, on_read)
    first = next(chunks, b"")
    if first.startswith(PARQUET_MARK) and not first[4:5].isalnum():
        return parquet_records(chain([first], chunks), expected, on_read, sample)
    return _read_text(split_lines(expected.name, chain([first], chunks)), expected, sample)


def _read_text(blocks: Iterator[Lines], expected: Expected, sample: bool) -> Iterator[Records]:
    name = expected.name
    named_json = not _JSON_SUFFIXES.isdisjoint(Path(name.lower()).suffixes[-2:])
    rest = map(_thinned, blocks) if sample else blocks
    opening: list[bytes] = []
    for block in blocks:
        seen = len(opening)
        opening += block.lines
        for place in range(seen, min(len(opening), _MAX_TITLE_LINES)):
            line = opening[place].strip()
            if line in (b"[", b"{", b"[{"):
                raise UsageError(f"{name} spreads JSON over several lines: write one event a line, as `jq -c` does.")
            if line == AS_LEARNED.strip():
                if sample:
                    raise KeepOrder
                opening[place] = b""
            if line.startswith((b"{", b"[{", b"[ {", b"[]")) or (named_json and line):
                parts = chain([Lines(1, opening)], rest)
                yield from filter(None, (with_clocks(_json_records(name, part)) for part in parts))
                return
            if header := find_header(opening, place, expected):
                body = chain([Lines(header.rows_above + 1, opening[header.rows_above :])], rest)
                yield from filter(None, RowReader(name, header, expected.settings).read(body))
                return
        if len(opening) >= _MAX_TITLE_LINES:
            break
    if first := next(filter(bytes.strip, opening), None):
        raise no_header_error(first, expected)
    if len(opening) >= _MAX_TITLE_LINES:
        raise UsageError(f"{name} has nothing in its first {_MAX_TITLE_LINES} lines.")


def _thinned(block: Lines) -> Lines:
    return Lines(block.first, [block.lines[place] for place in sample_places(len(block.lines))])


def _json_records(name: str, block: Lines) -> Records:
    if all(map(bytes.strip, block.lines)):
        return Records.of(block.lines, name, block.first)
    filled = list(map(bytes.strip, block.lines))
    numbers = range(block.first, block.first + len(filled))
    return numbered_records(name, list(compress(numbers, filled)), list(compress(block.lines, filled)))
