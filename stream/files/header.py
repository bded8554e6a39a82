"""Finds a text table's header and delimiter."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from state.errors import UsageError
from stream.files.layout import Expected, Layout

_DELIMITERS = (",", ";", "\t", "|", "::")
_LEVELS = {"price", "ticker"}
"""How the first two header rows of yfinance begin. The third has the time's title."""
_STARTS_AS_NUMBER = re.compile(r"[-+$]?\.?\d")


class Header(NamedTuple):
    delimiter: str
    cells: list[str]
    """As written."""
    layout: Layout
    rows_above: int
    """The lines before the first row of data."""


def split_rows(lines: Iterable[str], delimiter: str, strict: bool = True) -> Iterator[list[str]]:
    """With a delimiter of several characters, quotes mean nothing."""
    if len(delimiter) > 1:
        return (line.removesuffix("\n").split(delimiter) for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def find_header(opening: list[bytes], place: int, expected: Expected) -> Header | None:
    """The header, if it ends at this line, or if this is the first row of a table that has none."""
    where = f"{expected.name}, line {place + 1}"
    declared = expected.settings.delimiter
    for delimiter in [declared] if declared else _DELIMITERS:
        cells = _cells(opening[place], delimiter)
        if not any(cells):
            continue
        above = [_cells(line, delimiter) for line in opening[max(place - 2, 0) : place]]
        levels = {row[0].casefold(): row for row in above if len(row) == len(cells)}
        if levels.keys() == _LEVELS:
            titled = not any(cells[1:])
            titles = [cells[0] if titled else levels["price"][0], *levels["price"][1:]]
            if layout := expected.by_ticker(titles, levels["ticker"], where):
                return Header(delimiter, levels["price"], layout, place + titled)
        elif any(_opens_levels(cells, _cells(line, delimiter)) for line in opening[max(place - 1, 0) : place + 2]):
            return None
        elif layout := expected.layout(cells, where):
            return Header(delimiter, cells, layout, place + 1)
        elif header := _declared_columns(cells, above, delimiter, place, expected):
            return header
    return None


def no_header_error(first_line: bytes, expected: Expected) -> UsageError:
    return UsageError(
        f"{expected.name} is neither JSON Lines nor a CSV file whose header {expected.mismatch()}. "
        f"It begins {first_line[:200].decode(errors='replace')!r}. The fields are: {', '.join(expected.known)}. "
        "For other titles set a preset or a mapping, for no header input.columns, and for a column a symbol input.wide."
    )


def _declared_columns(
    cells: list[str], above: list[list[str]], delimiter: str, place: int, expected: Expected
) -> Header | None:
    titles = list(expected.settings.columns)
    if not titles or len(cells) < len(titles) or any(cells[len(titles) :]):
        return None
    where = f"{expected.name}, line {place + 1}"
    layout = expected.layout(titles, where)
    if layout is None:
        raise UsageError(f"input.columns must be a header that {expected.mismatch()}.")
    if (layout.time or layout.numbers) and not any(map(_STARTS_AS_NUMBER.match, cells)):
        return None
    if above and len(above[-1]) == len(cells) > 1 and all(above[-1][1:]):
        raise UsageError(
            f"{expected.name}, line {place}: the header is {', '.join(above[-1]):.200}, not one that "
            f"{expected.mismatch()}. Map these titles: `columns` is for files with no header."
        )
    return Header(delimiter, titles, layout, place)


def _opens_levels(cells: list[str], neighbour: list[str]) -> bool:
    return len(cells) == len(neighbour) and {cells[0].casefold(), neighbour[0].casefold()} == _LEVELS


def _cells(line: bytes, delimiter: str) -> list[str]:
    text = line[: csv.field_size_limit()].decode(errors="surrogateescape")
    return [cell.strip() for cell in next(split_rows([text], delimiter, strict=False))]
