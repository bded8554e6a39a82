"""The rows of a CSV file, as JSON records whose values are all text or null."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from json.encoder import encode_basestring

from state.errors import UsageError
from stream.decoding.settings import InputSettings
from stream.files.header import Header
from stream.files.lines import Lines, numbered_records
from stream.files.numbers import NumberReader
from stream.records import Records

MAX_LINES_PER_ROW = 100
_NEEDS_NO_ESCAPE = bytes(set(range(32, 256)) - set(b'"\\'))
_ROUNDED = re.compile(r"^\d(?:[.,]\d{1,8})?[eE]\+(?:09|1\d)$", re.MULTILINE)
_DATE_AS_NUMBER = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d{4}|\d{6})?")
_DAYS_SINCE_1900 = re.compile(r"[2-5]\d{4}(?:[.,]\d+)?")
_NUMERIC_TIME = re.compile(r"[\d.,' \u00a0\u202f]+")


class RowReader:
    def __init__(self, name: str, header: Header, settings: InputSettings) -> None:
        self._name, self._header, self._settings = name, header, settings
        self._width = len(header.names)
        self._numbers = NumberReader(settings, header.delimiter)
        self._named = [place for place, title in enumerate(header.names) if title]
        members = (encode_basestring(header.names[place]).replace("%", "%%") + ':"%s"' for place in self._named)
        self._template = "{" + ",".join(members) + "}\n"
        self._first_time_seen = False

    def read(self, blocks: Iterable[Lines]) -> Iterator[Records]:
        waiting, first = list[str](), 0
        for block in blocks:
            if not block.lines:
                continue
            text = b"\n".join(block.lines).replace(b"\0", b" ").decode(errors="surrogateescape")
            lines, first = waiting + text.split("\n"), block.first - len(waiting)
            if not waiting and (columns := self._regular_columns(text, lines)):
                numbers = range(first, first + len(lines))
                yield numbered_records(self._name, numbers, self._encode(columns, numbers))
                continue
            records, used = self._row_by_row(lines, first, more=True)
            waiting, first = lines[used:], first + used
            yield records
        yield self._row_by_row(waiting, first, more=False)[0]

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
            cells = text.replace("\n", delimiter).split(delimiter)
        else:
            return None
        if not text.isascii() or any(space in text for space in ' "\t\v\f\x1c\x1d\x1e\x1f' if space != delimiter):
            cells = list(map(str.strip, cells))
        columns = [cells[place :: self._width] for place in range(self._width)]
        key = self._header.names.index(self._header.fields.required[0])
        return None if "" in columns[key] or self._header.cells[key] in columns[key] else columns

    def _row_by_row(self, lines: list[str], first: int, more: bool) -> tuple[Records, int]:
        """The records, and how many lines they took: a quoted cell may go on in lines that are still to come."""
        rows: dict[int, list[str]] = {}
        values: dict[int, bytes] = {}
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
                values[number] = _misfit(f"a row that is not valid CSV ({error})", lines[start])
                place += 1
                continue
            if not any(cells) or cells == self._header.cells:
                continue
            if len(cells) <= self._named[-1] or any(cells[self._width :]):
                values[number] = _misfit(f"a row of {len(cells)} cells under {self._width} columns", lines[start])
            else:
                rows[number] = (cells + [""] * self._width)[: self._width]
        if rows:
            columns = [list(column) for column in zip(*rows.values(), strict=True)]
            values.update(zip(rows, self._encode(columns, list(rows)), strict=True))
        numbers = sorted(values)
        return numbered_records(self._name, numbers, [values[number] for number in numbers]), place

    def _parse(self, lines: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self._header.delimiter, skipinitialspace=True, strict=True)

    def _encode(self, columns: list[list[str]], numbers: Sequence[int]) -> list[bytes]:
        def where(row: int) -> str:
            return f"{self._name}, line {numbers[row]}"

        named = dict(zip(self._header.names, columns, strict=True))
        numeric = [named[name] for name in self._header.fields.numbers if name in named]
        if "ts" in named and not self._settings.time_format:
            self._check_first_time(named["ts"][0], where(0))
            if any(map(_NUMERIC_TIME.fullmatch, named["ts"][:3])):
                numeric.append(named["ts"])
        for name in {"ts", "id"} & named.keys():
            if "+" in (joined := "\n".join(named[name])) and (rounded := _ROUNDED.search(joined)):
                raise UsageError(
                    f"{where(joined.count(chr(10), 0, rounded.start()))}: `{name}` is {rounded[0]!r}, a number whose "
                    "last digits a spreadsheet has dropped: export that column in full."
                )
        self._numbers.respell(numeric, where)
        cells = [""] * (len(numbers) * len(self._named))
        for order, place in enumerate(self._named):
            cells[order :: len(self._named)] = columns[place]
        if "".join(cells).encode(errors="surrogateescape").translate(None, _NEEDS_NO_ESCAPE):
            cells = [encode_basestring(cell)[1:-1] for cell in cells]
        text = (self._template * len(numbers)) % tuple(cells)
        return text.encode(errors="surrogateescape").replace(b'":""', b'":null').splitlines()

    def _check_first_time(self, cell: str, where: str) -> None:
        """Some dates would pass for a time since the epoch."""
        if self._first_time_seen or self._settings.time_unit != "auto":
            return
        self._first_time_seen = True
        otherwise = "or input.time_unit if it is a time since 1970"
        if _DATE_AS_NUMBER.fullmatch(cell):
            pattern = "%Y%m%d%H%M%S"[: len(cell) - 2]
            raise UsageError(
                f'{where}: `ts` is {cell}: set input.time_format = "{pattern}" if it is a date, {otherwise}.'
            )
        if _DAYS_SINCE_1900.fullmatch(cell):
            raise UsageError(
                f"{where}: `ts` is {cell}: if it is a spreadsheet's day count, export it as a date; "
                "if it is a time since 1970, set input.time_unit."
            )


def _misfit(problem: str, line: str) -> bytes:
    """A record that is no event, so that it is rejected in its place, saying why."""
    return encode_basestring(f"{problem}: {line}").encode(errors="surrogateescape")
