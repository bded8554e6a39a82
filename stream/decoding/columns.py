"""Events straight from a table's typed columns, where decoding its rows as JSON would give the same and reject none.

No rule is repeated here. A field's own type judges the ends of a column of numbers, or else each distinct cell.
"""

from collections.abc import Collection
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from state.arrays import AnyArray
from stream.blocks import Coded, Same
from stream.decoding.events import UNDECODABLE, json_decoder
from stream.decoding.settings import InputSettings
from stream.decoding.times import LATEST_US
from stream.records import Cells, Records

Typed = AnyArray | Coded | Same
_VALUE = attrgetter("value")


class ColumnReader:
    """Fields are named as in the events. A column that the table lacks is the `Same` default.

    Those in `arrays` come as an array if they can: of int64, of float64 with NaN for null, or for `ts` of
    datetime64[us]. An array may be read-only. Any other column is `Coded`.
    """

    def __init__(self, shape: type[msgspec.Struct], arrays: Collection[str | None], settings: InputSettings) -> None:
        self._arrays, self._settings = arrays, settings
        self._fields = {field.encode_name: field for field in msgspec.structs.fields(shape)}
        self._decoders = {
            name: json_decoder(list[msgspec.defstruct("Cell", [("value", field.type)], gc=False)])  # type: ignore[misc]
            for name, field in self._fields.items()
        }

    def read(self, records: Records) -> dict[str, Typed] | None:
        """An event for each record. With None, decode the records as JSON instead."""
        cells = records.values
        if not isinstance(cells, Cells) or self._settings.mapped or not cells or not cells.within_limits():
            return None
        if any(field.required and not cells.has(name) for name, field in self._fields.items()):
            return None
        try:
            return {name: self._column(cells, name) for name in self._fields}
        except UNDECODABLE:
            return None

    def _column(self, cells: Cells, name: str) -> Typed:
        if not cells.has(name):
            return Same(self._fields[name].default)
        if name in self._arrays:
            if (numbers := cells.numbers(name)) is not None and (array := self._checked(name, numbers)) is not None:
                return array
            if name == "ts" and not self._settings.time_format:
                times = cells.times_us(name, zoned_only=self._settings.time_zone != "UTC")
                if times is not None and 0 <= times.min() <= times.max() < LATEST_US:
                    return times.view("datetime64[us]")
        codes, values = cells.distinct(name)
        return Coded(codes, list(map(_VALUE, self._decoders[name](values))))

    def _checked(self, name: str, numbers: AnyArray) -> AnyArray | None:
        """None if the field makes something other than numbers of them."""
        ends: list[Any] = [numbers.min().item(), numbers.max().item()]
        given = type(ends[0])
        if not -np.inf < ends[0] <= ends[1] < np.inf:  # JSON has null for these.
            finite = np.isfinite(numbers)
            known, numbers = numbers[finite], np.where(finite, numbers, np.nan)
            ends = [None, known.min().item(), known.max().item()] if len(known) else [None]
        decoded = self._decoders[name](msgspec.json.encode([{"value": end} for end in ends]))
        made = {type(cell.value) for cell in decoded} - {type(None)}
        if made == {given}:
            return numbers
        return numbers.astype(np.float64) if made == {float} else None
