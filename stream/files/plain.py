"""Blocks of CSV that need no special care, split by polars. They give the same records as `RowReader`'s own way."""

from collections.abc import Callable

import polars

from state.arrays import AnyArray
from stream.decoding.settings import InputSettings
from stream.decoding.times import TimeReader
from stream.files.cells import FrameCells
from stream.files.header import Header
from stream.files.numbers import NUMERIC_TIME, ROUNDED, NumberReader

_PRINTABLE = bytes(set(range(32, 127)) - set(b'"')) + b"\n"
# Short enough not to overflow, and without "-0", which may be read as a whole number and lose its sign.
_NUMBER = r"^(?:0|-?[1-9][0-9]{0,24}|-?(?:0|[1-9][0-9]{0,24})(?:\.[0-9]+(?:[eE][-+]?[0-9]{1,2})?|[eE][-+]?[0-9]{1,2}))$"


class PlainReader:
    """For a table with one event a row, and a delimiter of one byte."""

    def __init__(self, header: Header, settings: InputSettings, numbers: NumberReader) -> None:
        self._header, self._layout, self._numbers = header, header.layout, numbers
        self._times = None if settings.time_format else TimeReader(settings)
        [self._group] = header.layout.groups

    def read(self, lines: list[bytes], where: Callable[[int], str]) -> FrameCells | None:
        # Without a last line break, polars overlooks a surplus delimiter at the very end.
        text, layout = b"\n".join([*lines, b""]), self._layout
        frame = self._split(text, len(lines))
        if frame is None:
            return None
        key = layout.names.index(layout.time) if layout.time else self._group.places[0]
        first = frame[layout.names[key]]
        if first.has_nulls() or (first == self._header.cells[key]).any():
            return None
        if b"+" in text and any(
            frame[name].str.contains(ROUNDED.pattern).any() for name in layout.exact & {*frame.columns}
        ):
            return None
        names = [name for name in frame.columns if name in layout.numbers and name != layout.time]
        if layout.time and self._times and any(map(NUMERIC_TIME.fullmatch, first[:3])):
            names.append(layout.time)
        if not self._numbers.mark and any(frame[name].str.contains("[.,]").any() for name in names):
            return None
        arrays = {}
        checks = [polars.nth(frame.columns.index(name)).str.contains(_NUMBER) for name in names]
        for name, plain in zip(names, frame.select(checks), strict=True):
            if not plain.all():
                odd = frame[name].filter(~plain).unique().to_list()
                self._numbers.respell([respelled := odd.copy()], where)
                frame = frame.with_columns(frame[name].replace(odd, respelled))
            elif (array := self._array(frame[name])) is not None:
                arrays[name] = array
        symbol = self._group.symbol
        return FrameCells(frame.with_columns(symbol=polars.lit(symbol)) if symbol else frame, arrays)

    def _split(self, text: bytes, count: int) -> polars.DataFrame | None:
        names, delimiter = self._layout.names, self._header.delimiter
        mark = delimiter.encode()
        if (
            self._numbers.mark == ","
            or text.translate(None, _PRINTABLE + mark)
            or text.count(mark) != count * (len(names) - 1)
        ):
            return None
        schema = dict.fromkeys(map(str, range(len(names))), polars.String)
        try:  # It refuses a row with too many cells, so by the count above none has too few.
            frame = polars.read_csv(text, has_header=False, schema=schema, separator=delimiter, quote_char=None)
        except (polars.exceptions.PolarsError, OSError):
            return None
        if b" " in text:
            frame = frame.select(polars.all().str.strip_chars(" ").replace("", None))
        columns = frame.get_columns()
        return (
            polars.DataFrame([columns[at].alias(names[at]) for at in self._group.places])
            if len(frame) == count
            else None
        )

    def _array(self, column: polars.Series) -> AnyArray | None:
        """The numbers that a decoder would find in the text."""
        if not (self._times and column.name == self._layout.time):
            return column.cast(polars.Float64).to_numpy()
        whole = column.cast(polars.Int64, strict=False)
        return None if whole.has_nulls() or self._times.column(whole.to_numpy())[1] else whole.to_numpy()
