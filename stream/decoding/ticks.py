"""Trades and quotes, as columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from math import isnan, nan
from operator import add, iadd
from typing import Annotated, Any

import msgspec
import numpy as np

from state.arrays import Floats, Floats2, Ints
from stream.blocks import Same, python_values, taken
from stream.decoding.columns import ColumnReader, Typed
from stream.decoding.events import Fields, Rule
from stream.decoding.ids import KEY_RULE, EventIds, Key, hash_ids
from stream.decoding.mapping.decoder import event_decoder
from stream.decoding.settings import InputSettings
from stream.decoding.times import TimeReader
from stream.records import Outputs, Records

Price = Annotated[float, msgspec.Meta(gt=0, lt=1e15)]
Size = Annotated[float, msgspec.Meta(ge=0, lt=1e18)]


class Tick(msgspec.Struct, gc=False):
    ts: Any
    symbol: Key
    price: Price | None = nan
    bid: Price | None = nan
    ask: Price | None = nan
    size: Size | None = nan
    bid_size: Size | None = nan
    ask_size: Size | None = nan
    id: Key | None = None
    split: Annotated[float, msgspec.Meta(ge=0, le=1e6)] | None = nan


class SignalledTick(Tick, gc=False):
    signal: Annotated[float, msgspec.Meta(gt=-1e18, lt=1e18)] | None = nan


PRICE_FIELDS = ("price", "bid", "ask")
SIZE_FIELDS = ("size", "bid_size", "ask_size")
NUMBER_FIELDS = (*PRICE_FIELDS, *SIZE_FIELDS, "split")
TICK_FIELDS = Fields(Tick.__struct_fields__, ("ts", "symbol"), NUMBER_FIELDS)
SIGNALLED_TICK_FIELDS = Fields(SignalledTick.__struct_fields__, TICK_FIELDS.required, (*NUMBER_FIELDS, "signal"))
_PART_BYTES = 100_000  # The Structs of so much JSON stay in the CPU's cache until they are turned into columns.
_RULES = {
    "signal": Rule("a number between -1e18 and 1e18", "bad_value"),
    "split": Rule("new shares for each old one, up to 1e6, or zero for no split", "bad_value"),
    "ts": Rule("a time", "bad_time"),
    **dict.fromkeys(("symbol", "id"), KEY_RULE),
    **dict.fromkeys(PRICE_FIELDS, Rule("a number above zero and below 1e15", "bad_price")),
    **dict.fromkeys(SIZE_FIELDS, Rule("a number from zero to 1e18", None)),
}


@dataclass(slots=True)
class Ticks:
    """Each tick has a `price`, or a `bid` and an `ask`, or all three. An absent number is NaN."""

    record: Ints
    """The position of each tick's record in the batch."""
    index: Ints
    """Its place in that record."""
    symbol: list[str]
    event_id: EventIds
    id_hash: Ints
    ts_us: Ints
    price: Floats
    bid: Floats
    ask: Floats
    size: Floats
    bid_size: Floats
    ask_size: Floats
    split: Floats
    signal: Floats = field(default_factory=lambda: np.empty(0))
    """Empty unless the decoder was asked for signals."""

    def __len__(self) -> int:
        return len(self.symbol)


_Fields = tuple[Ints, Ints, list[str], EventIds, Any, Floats2]
"""Record, place in it, symbol, id, time as it was given, and a line for each number."""


class TickDecoder:
    def __init__(self, settings: InputSettings, signals: bool = False) -> None:
        shape = SignalledTick if signals else Tick
        self._events = event_decoder(shape, _RULES, settings)
        self._names = (SIGNALLED_TICK_FIELDS if signals else TICK_FIELDS).numbers
        self._columns = ColumnReader(shape, {"ts", "id", *self._names}, settings)
        self._times = TimeReader(settings)

    def decode(self, records: Records, outputs: Outputs) -> Ticks:
        """The ticks that can be right, in order. The others are rejected into `outputs`."""
        typed = self._columns.read(records)
        fields = self._from_columns(typed, len(records)) if typed else self._from_json(records, outputs)
        record, index, symbols, ids, times, numbers = fields
        ts_us, bad_times = self._times.column(times)
        unpriced = np.isnan(np.fmax(numbers[0], numbers[1] + numbers[2]))
        if bad_times or np.count_nonzero(unpriced):
            problem = "missing_field", "a tick needs a number in `price`, or in both `bid` and `ask`"
            problems = dict.fromkeys(np.flatnonzero(unpriced).tolist(), problem)
            problems |= {place: ("bad_time", detail) for place, detail in bad_times.items()}
            for place, problem in problems.items():
                outputs.reject(records, int(record[place]), int(index[place]), *problem)
            good = np.delete(np.arange(len(record)), list(problems))
            record, index, symbols, ids, ts_us = (taken(each, good) for each in (record, index, symbols, ids, ts_us))
            numbers = numbers.take(good, axis=1)
        return Ticks(record, index, symbols, ids, hash_ids(ids), ts_us, *numbers)

    def _from_columns(self, typed: dict[str, Typed], count: int) -> _Fields:
        def plain(column: Typed) -> Any:
            return column if isinstance(column, np.ndarray) else list(python_values(column, count))

        numbers = np.empty((len(self._names), count))
        for line, column in zip(numbers, map(typed.__getitem__, self._names), strict=True):
            line[:] = column.value if isinstance(column, Same) else plain(column)
        coded: Any = typed["symbol"]
        symbols = np.array(list(map(str, coded.values)), object)[coded.codes].tolist()
        return np.arange(count), np.zeros(count, np.int64), symbols, plain(typed["id"]), plain(typed["ts"]), numbers

    def _from_json(self, records: Records, outputs: Outputs) -> _Fields:
        step = 1 + _PART_BYTES // (1 + min(len(records.values[0]), len(records.values[-1]))) if records else 1
        if len(records) <= 2 * step:
            return self._from_part(records, outputs)
        starts = range(0, len(records), step)
        parts = [self._from_part(records[start : start + step], outputs) for start in starts]
        record, index, symbols, ids, times, numbers = zip(*parts, strict=True)
        places = np.concatenate(list(map(add, record, starts))), np.concatenate(index)
        return *places, _joined(symbols), _joined(ids), _joined(times), np.concatenate(numbers, axis=1)

    def _from_part(self, records: Records, outputs: Outputs) -> _Fields:
        events = self._events.decode(records, outputs)
        ticks: list[Any] = events.structs
        # Spelled out, since Python reads a named attribute twice as fast as `attrgetter` does.
        cells = [tick.price for tick in ticks] + [tick.bid for tick in ticks] + [tick.ask for tick in ticks]
        cells += [tick.size for tick in ticks]
        cells += [tick.bid_size for tick in ticks]
        cells += [tick.ask_size for tick in ticks]
        cells += [tick.split for tick in ticks]
        if "signal" in self._names:
            cells += [tick.signal for tick in ticks]
        numbers = np.fromiter(cells, np.float64, len(cells)).reshape(len(self._names), -1)
        symbols, ids = [f"{tick.symbol}" for tick in ticks], [tick.id for tick in ticks]
        return events.record, events.index, symbols, ids, [tick.ts for tick in ticks], numbers

    def understand(self, records: Records, outputs: Outputs) -> list[dict[str, Any]]:
        """Each tick as plain JSON values, without the fields that it lacks."""
        ticks = self.decode(records, outputs)
        numbers = {name: getattr(ticks, name).tolist() for name in self._names}
        ids = list(python_values(ticks.event_id, len(ticks)))
        return [
            {"ts_us": int(ticks.ts_us[tick]), "symbol": ticks.symbol[tick]}
            | {name: values[tick] for name, values in numbers.items() if not isnan(values[tick])}
            | ({} if ids[tick] is None else {"id": ids[tick]})
            for tick in range(len(ticks))
        ]


def _joined(lists: Iterable[list[Any]]) -> list[Any]:
    return reduce(iadd, lists, [])
