"""The rows of a polars frame as the values of records: typed columns, and JSON only for a reader that needs it."""

from functools import cached_property
from typing import Any

import numpy as np
import polars

from state.arrays import AnyArray, Ints
from stream.records import MAX_RECORD_BYTES, Cells

_WHOLE = {polars.Int8, polars.Int16, polars.Int32, polars.Int64, polars.UInt8, polars.UInt16, polars.UInt32}
_LONGEST_ESCAPE = 6
_LONGEST_OTHER_CELL = 64
_PER_MILLISECOND = {"ms": 1, "us": 10**3, "ns": 10**6}
_SINGLE_READS = 20


class FrameCells(Cells):
    def __init__(self, frame: polars.DataFrame, numbers: dict[str, AnyArray] | None = None) -> None:
        """`numbers` has what some columns of text are known to mean."""
        self._frame, self._numbers, self._count, self._single_reads = frame, numbers or {}, len(frame), 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Any:
        return iter(self._lines)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            if place.indices(self._count) == (0, self._count, 1):
                return self
            return FrameCells(self._frame[place], {name: array[place] for name, array in self._numbers.items()})
        self._single_reads += 1  # A few rejections aren't worth encoding every row.
        return json_lines(self._frame[place])[0] if self._single_reads <= _SINGLE_READS else self._lines[place]

    @cached_property
    def _lines(self) -> list[bytes]:
        return json_lines(self._frame)

    @cached_property
    def _columns(self) -> dict[str, polars.Series]:
        return {column.name: column for column in self._frame.get_columns()}

    def has(self, name: str) -> bool:
        return name in self._columns

    def within_limits(self) -> bool:
        kinds = {kind.base_type() for kind in self._frame.dtypes}
        if any(kind.is_nested() or kind.is_object() for kind in kinds):
            return False
        characters = sum(map(len, self._columns))
        if polars.String in kinds:
            characters += sum(self._frame.select(polars.col(polars.String).str.len_bytes().max().fill_null(0)).row(0))
        return _LONGEST_ESCAPE * characters + _LONGEST_OTHER_CELL * len(self._columns) <= MAX_RECORD_BYTES

    def numbers(self, name: str) -> AnyArray | None:
        column = self._columns[name]
        if name in self._numbers:
            return self._numbers[name]
        if type(column.dtype) is polars.Float64:
            return column.to_numpy()
        if type(column.dtype) in _WHOLE and not column.has_nulls():
            return column.to_numpy().astype(np.int64, copy=False)
        return None

    def times_us(self, name: str, zoned_only: bool) -> Ints | None:
        column = self._columns[name]
        kind = column.dtype
        if not isinstance(kind, polars.Datetime) or column.has_nulls() or (zoned_only and not kind.time_zone):
            return None
        counts: Ints = column.to_physical().to_numpy()
        per_millisecond = _PER_MILLISECOND[kind.time_unit]
        return counts // (per_millisecond // 1000) if per_millisecond > 1 else counts.clip(-(2**52), 2**52) * 1000

    def distinct(self, name: str) -> tuple[Ints, bytes]:
        column = self._columns[name]
        kind = column.dtype
        if kind.is_float():  # By their bits, as 0.0 and -0.0 are written differently.
            bits = column.cast(polars.Float64).to_numpy().view(np.int64)
            _, firsts, codes = np.unique(bits, return_index=True, return_inverse=True)
        elif type(kind) in {*_WHOLE, polars.Boolean} and not column.has_nulls():
            _, firsts, codes = np.unique(column.to_numpy(), return_index=True, return_inverse=True)
        elif len(firsts := column.arg_unique().to_numpy()) in (1, len(column)):
            codes = np.arange(len(column)) * (len(firsts) > 1)
        else:
            numbered = column.replace_strict(column.gather(firsts), polars.Series(np.arange(len(firsts))))
            codes = numbered.to_numpy(writable=True)
        return codes, column.gather(firsts).to_frame("value").write_json().encode()


def json_lines(frame: polars.DataFrame) -> list[bytes]:
    return frame.write_ndjson().encode().splitlines()
