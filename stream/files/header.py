"""Finds a table's header and delimiter, and which column holds which field."""

import csv
import re
from collections.abc import Iterable
from typing import NamedTuple

from state.errors import UsageError
from stream.decoding.events import Fields

_DELIMITERS = ",;\t|"


class Header(NamedTuple):
    delimiter: str
    cells: list[str]
    """As written."""
    names: list[str]
    fields: Fields


def find_header(line: bytes, fields: Fields, where: str) -> Header | None:
    """The header, if this line is one: a title or a comment above it is not."""
    text = line[: csv.field_size_limit()].decode(errors="surrogateescape")
    for delimiter in _DELIMITERS:
        cells = [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))]
        if set(fields.required) <= set(_matched(cells, fields)):
            return Header(delimiter, cells, field_names(cells, fields, where), fields)
    return None


def field_names(titles: Iterable[str], fields: Fields, where: str) -> list[str]:
    """Column titles, with each known field spelled its own way whatever its case and spacing."""
    names = _matched(titles, fields)
    if twice := [name for name in fields.known if names.count(name) > 1]:
        raise UsageError(f"{where}: more than one column is called `{twice[0]}`: rename or drop all but one.")
    return names


def no_header_error(name: str, first_line: bytes, fields: Fields) -> UsageError:
    return UsageError(
        f"{name} is neither JSON Lines nor a CSV file whose header names {' and '.join(fields.required)}. "
        f"It begins {first_line[:200].decode(errors='replace')!r}. The fields are: {', '.join(fields.known)}."
    )


def _matched(titles: Iterable[str], fields: Fields) -> list[str]:
    known = {_letters(name): name for name in fields.known}
    return [known.get(_letters(title), title) for title in titles]


def _letters(title: str) -> str:
    return re.sub(r"[\s_.-]+", "", title).casefold()
