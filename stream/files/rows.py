"""The rows of a CSV file, as JSON records whose values are all text or null."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress, repeat
from json.encoder import encode_basestring
from operator import itemgetter
from typing import TYPE_CHECKING

from state.errors import UsageError
from stream.decoding.events import BLANKS
from stream.decoding.settings import InputSettings
from stream.files.header import Header, split_rows
from stream.files.layout import Group
from stream.files.lines import Lines, numbered_records
from stream.files.numbers import NUMERIC_TIME, ROUNDED, NumberReader
from stream.records import Records

if TYPE_CHECKING:
    from stream.files.plain import PlainReader

MAX_LINES_PER_ROW = 100
_WORTH_POLARS = 200
"""Lines in a block."""
_NEEDS_NO_ESCAPE = bytes(set(range(32, 256)) - set(b'"\\'))
_DATE_AS_NUMBER = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d{4}|\d{6})?")
_DAYS_SINCE_1900 = re.compile(r"[2-5]\d{4}(?:[.,]\d+)?")


class RowReader:
    def __init__(self, name: str, header: Header, settings: InputSettings) -> None:
        self._name, self._header, self._settings = name, header, settings
        self._layout, self._width = header.layout, len(header.layout.names)
        self._numbers = NumberReader(settings, header.delimiter)
        self._places = [place for group in self._layout.groups for place in group.places]
        self._last_place = max(self._places)
        self._template = "".join(map(self._group_template, self._layout.groups))
        self._begun = False

    def read(self, blocks: Iterable[Lines]) -> Iterator[Records]:
        waiting, first = list[str](), 0
        for block in blocks:
            if not block.lines:
                continue
            if not waiting and (plain := self._plain_records(block)):
                yield plain
                continue
            text = b"\n".join(block.lines).replace(b"\0", b" ").decode(errors="surrogateescape")
            lines, first = waiting + text.split("\n"), block.first - len(waiting)
            if not waiting and (columns := self._regular_columns(text, lines)):
                yield numbered_records(self._name, *self._encode(columns, range(first, first + len(lines))))
                continue
            records, used = self._row_by_row(lines, first, more=True)
            waiting, first = lines[used:], first + used
            yield records
        yield self._row_by_row(waiting, first, more=False)[0]

    def _plain_records(self, block: Lines) -> Records | None:
        """Never the first rows, which settle how times and numbers are written. So a small file needs no polars."""
        if not self._begun or len(block.lines) < _WORTH_POLARS or self._plain is None:
            return None
        cells = self._plain.read(block.lines, lambda _: self._name)
        return Records.of(cells, self._name, block.first) if cells else None

    @cached_property
    def _plain(self) -> "PlainReader | None":
        from stream.files.plain import PlainReader

        titles = [self._layout.names[place] for place in self._places]
        simple = len(self._layout.groups) == len(self._header.delimiter.encode()) == 1 and len({*titles}) == len(titles)
        return PlainReader(self._header, self._settings, self._numbers) if simple else None

    def _group_template(self, group: Group) -> str:
        members = [(encode_basestring(self._layout.names[place]), '"%s"') for place in group.places]
        if group.symbol:
            members.append(('"symbol"', encode_basestring(group.symbol).replace("%", "%%")))
        return "{" + ",".join(f"{name.replace('%', '%%')}:{value}" for name, value in members) + "}\n"

    def _regular_columns(self, text: str, lines: list[str]) -> list[list[str]] | None:
        """The columns, if each line is a full row of data."""
        delimiter = self._header.delimiter
        if '"' in text:
            try:
                rows = list(self._parse(line + "\n" for line in lines))
            except csv.Error:
                return None
            if len(rows) != len(lines) or set(map(len, rows)) != {self._width}:
                return None
            cells = list(chain.from_iterable(rows))
        elif set(map(str.count, lines, repeat(delimiter))) == {self._width - 1}:
            cells = text.replace(delimiter, "\n").split("\n")
        else:
            return None
        if not text.isascii() or any(space in text for space in ' "\t\v\f\x1c\x1d\x1e\x1f' if space != delimiter):
            cells = list(map(str.strip, cells))
        columns = [cells[place :: self._width] for place in range(self._width)]
        key = self._layout.names.index(self._layout.time) if self._layout.time else self._places[0]
        return None if "" in columns[key] or self._header.cells[key] in columns[key] else columns

    def _row_by_row(self, lines: list[str], first: int, more: bool) -> tuple[Records, int]:
        """The records, and how many lines they took: a quoted cell may go on in lines that are still to come."""
        rows: dict[int, list[str]] = {}
        values: list[tuple[int, bytes]] = []
        place = 0
        while place < len(lines):
            window = iter(range(place, min(place + MAX_LINES_PER_ROW, len(lines))))
            start, number = place, first + place
            try:
                cells = [cell.strip() for cell in next(self._parse(lines[at] + "\n" for at in window))]
                place = next(window, min(place + MAX_LINES_PER_ROW, len(lines)))
            except csv.Error as error:
                if more and "end of data" in str(error) and len(lines) - place < MAX_LINES_PER_ROW:
                    break
                values.append((number, _misfit(f"a row that is not valid CSV ({error})", lines[start])))
                place += 1
                continue
            if not any(cells) or cells == self._header.cells:
                continue
            if len(cells) <= self._last_place or any(cells[self._width :]):
                problem = f"a row of {len(cells)} cells under {self._width} columns"
                values.append((number, _misfit(problem, lines[start])))
            else:
                rows[number] = (cells + [""] * self._width)[: self._width]
        if rows:
            columns = [list(column) for column in zip(*rows.values(), strict=True)]
            values += zip(*self._encode(columns, list(rows)), strict=True)
        values.sort(key=itemgetter(0))
        return numbered_records(self._name, [number for number, _ in values], [value for _, value in values]), place

    def _parse(self, lines: Iterable[str]) -> Iterator[list[str]]:
        return split_rows(lines, self._header.delimiter)

    def _encode(self, columns: list[list[str]], numbers: Sequence[int]) -> tuple[Sequence[int], list[bytes]]:
        """Each record's line number, and the records."""
        self._respell(columns, lambda row: f"{self._name}, line {numbers[row]}")
        cells = [""] * (len(numbers) * len(self._places))
        for order, place in enumerate(self._places):
            cells[order :: len(self._places)] = columns[place]
        if "".join(cells).encode(errors="surrogateescape").translate(None, _NEEDS_NO_ESCAPE):
            cells = [encode_basestring(cell)[1:-1] for cell in cells]
        text = (self._template * len(numbers)) % tuple(cells)
        values = text.encode(errors="surrogateescape").replace(b'":""', b'":null').splitlines()
        groups = self._layout.groups
        if len(groups) == 1:
            return numbers, values
        filled = [False] * len(values)
        for order, group in enumerate(groups):
            own = zip(*(map(str.lower, columns[place]) for place in group.places[1:]), strict=True)
            filled[order :: len(groups)] = [not BLANKS.issuperset(row) for row in own]
        repeated = (number for number in numbers for _ in groups)
        return list(compress(repeated, filled)), list(compress(values, filled))

    def _respell(self, columns: list[list[str]], where: Callable[[int], str]) -> None:
        time, named = self._layout.time, list(zip(self._layout.names, columns, strict=True))
        numeric = [column for name, column in named if name in self._layout.numbers and name != time]
        for name, column in named:
            if name == time and not self._settings.time_format:
                self._check_first_time(name, column[0], where(0))
                if any(map(NUMERIC_TIME.fullmatch, column[:3])):
                    numeric.append(column)
            exact = name in self._layout.exact
            if exact and "+" in (joined := "\n".join(column)) and (rounded := ROUNDED.search(joined)):
                raise UsageError(
                    f"{where(joined.count(chr(10), 0, rounded.start()))}: `{name}` is {rounded[0]!r}, a number whose "
                    "last digits a spreadsheet has dropped: export that column in full."
                )
        self._numbers.respell(numeric, where)
        self._begun = True

    def _check_first_time(self, name: str, cell: str, where: str) -> None:
        """Some dates would pass for a time since the epoch."""
        if self._begun or self._settings.time_unit != "auto":
            return
        otherwise = "or input.time_unit if it is a time since 1970"
        if _DATE_AS_NUMBER.fullmatch(cell):
            pattern = "%Y%m%d%H%M%S"[: len(cell) - 2]
            raise UsageError(
                f'{where}: `{name}` is {cell}: set input.time_format = "{pattern}" if it is a date, {otherwise}.'
            )
        if _DAYS_SINCE_1900.fullmatch(cell):
            raise UsageError(
                f"{where}: `{name}` is {cell}: if it is a spreadsheet's day count, export it as a date; "
                "if it is a time since 1970, set input.time_unit."
            )


def _misfit(problem: str, line: str) -> bytes:
    """A record that is no event, so that it is rejected in its place, saying why."""
    return encode_basestring(f"{problem}: {line}").encode(errors="surrogateescape")
