"""Event times, as numbers or text, to whole microseconds since the epoch. No time passes through a float."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

import numpy as np

from state.arrays import AnyArray, Ints
from stream.decoding.settings import InputSettings

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
EARLIEST_US = (datetime(1700, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND
LATEST_US = (datetime(2200, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_MAX_CHARACTERS = 64
_EXACT = Context(prec=2 * _MAX_CHARACTERS, rounding=ROUND_FLOOR)
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d{1,2})?", re.ASCII)
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?([-/.])\d\d?\1(\d{4}|\d\d)\b")
_YEAR_FIRST = r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"
_DAY_AND_NAME = r"(?P<day>\d\d?)[- ](?P<month>[A-Z]{3,9})\.?[- ](?P<year>\d{4})"
_NAME_AND_DAY = r"(?P<month>[A-Z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})"
_CLOCK = r"(?:(?:T|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[AP]M)?)?"
_ZONE = r" ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?"
_SPELLINGS = [
    re.compile(rf"(?:[A-Z]{{3,9}}, )?{date}{_CLOCK}{_ZONE}") for date in (_YEAR_FIRST, _DAY_AND_NAME, _NAME_AND_DAY)
]
_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}


class _Microseconds(int):
    """A time that is already read, to which the input's unit and format don't apply."""


class TimeReader:
    def __init__(self, settings: InputSettings) -> None:
        self._unit_ns = _NANOSECONDS.get(settings.time_unit)
        self._zone = settings.zone()
        self._format = settings.time_format

    def column(self, values: list[Any] | AnyArray) -> tuple[Ints, dict[int, str]]:
        """The times, and by position what is wrong with each one that can't be read. An array is a `ColumnReader`'s."""
        if not isinstance(values, list):
            if values.dtype.kind == "M":
                return values.view(np.int64).copy(), {}
            scaled = None if self._format else self._of_one_unit(values)
            return self.column(values.tolist()) if scaled is None else (scaled, {})
        if len(values) > 8 and (alike := self._whole_numbers_of_one_unit(values)) is not None:
            return alike, {}
        times: list[int] = []
        problems = {}
        remaining = iter(values)
        while len(times) < len(values):
            try:
                times.extend(map(self.read, remaining))
            except ValueError as error:
                problems[len(times)] = f"`ts` is {values[len(times)]!r:.80}, {error}"
                times.append(0)
        return np.array(times, np.int64), problems

    def read(self, value: Any) -> int:
        if type(value) is str and len(value) <= _MAX_CHARACTERS:
            time_us = self._from_text(value)
        elif type(value) is int:
            time_us = self._from_text(str(value)) if self._format else value * self._scale(value) // 1000
        elif type(value) is _Microseconds:
            time_us = int(value)
        elif value is None:
            raise ValueError("so the event has no time (and in a file there is no record time to stand in)")
        else:
            raise ValueError("which is not a time")
        if not EARLIEST_US <= time_us < LATEST_US:
            raise ValueError("which is not between the years 1700 and 2200")
        return time_us

    @staticmethod
    def of_record(time_ms: int | None) -> int | None:
        return None if time_ms is None else _Microseconds(time_ms * 1000)

    def shifted(self, offset_us: int, dates_only: bool, value: Any) -> Any:
        """Later by the clock on the wall. What can't be read is left for `column` to explain."""
        try:
            moment = (_EPOCH + self.read(value) * _MICROSECOND).astimezone(self._zone)
            if dates_only and ":" in str(value):
                return value
            return _Microseconds((moment + offset_us * _MICROSECOND - _EPOCH) // _MICROSECOND)
        except (ValueError, OverflowError):
            return value

    def _scale(self, number: int | Decimal) -> int:
        size = abs(int(number))
        return self._unit_ns or (10**9 if size < 10**11 else 10**6 if size < 10**14 else 10**3 if size < 10**17 else 1)

    def _whole_numbers_of_one_unit(self, values: list[Any]) -> Ints | None:
        kinds = set(map(type, values))
        digits = kinds == {str} and max(map(len, values)) < 20 and "".join(values).encode().isdigit()
        if self._format or not (digits or kinds == {int}):
            return None
        try:
            numbers = np.fromiter(map(int, values) if digits else values, np.int64, len(values))
        except (OverflowError, ValueError):
            return None
        return self._of_one_unit(numbers)

    def _of_one_unit(self, numbers: Ints) -> Ints | None:
        low, high = int(numbers.min()), int(numbers.max())
        scale = self._scale(high)
        if low < 0 or scale != self._scale(low) or high * scale // 1000 >= LATEST_US:
            return None
        return numbers * scale // 1000

    def _from_text(self, text: str) -> int:
        if self._format:
            try:
                moment = datetime.strptime(text.strip(), self._format)
            except ValueError:
                raise ValueError(f"which doesn't fit the time_format {self._format!r}") from None
        elif ":" not in text and _NUMBER.fullmatch(text):
            if text.isdigit():
                whole = int(text)
                return whole * self._scale(whole) // 1000
            number = Decimal(text)
            return int(_EXACT.to_integral_value(_EXACT.multiply(number, self._scale(number)))) // 1000
        else:
            moment = _from_writing(text)
        if moment.tzinfo is None:
            moment = datetime.combine(moment, moment.time(), self._zone)
        return (moment - _EPOCH) // _MICROSECOND


def _from_writing(text: str) -> datetime:
    # Without the dash, fromisoformat would also find a date and a time in a damaged number.
    if text[4:5] == "-" or text[8:9] == "T":
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    text = text.strip().upper()
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text):
            with suppress(ValueError):
                return datetime.fromisoformat(_as_iso(match))
    if match := _DAY_OR_MONTH_FIRST.match(text):
        mark, year = match[1], "%Y" if len(match[2]) == 4 else "%y"
        clock = ("", " %H:%M", " %H:%M:%S")[min(text.count(":"), 2)] + ".%f" * ("." in text[match.end() :])
        if text.endswith("M"):
            clock = clock.replace("%H", "%I") + " %p"
        raise ValueError(
            "and the order of day and month must be declared: set input.time_format to "
            f'"%d{mark}%m{mark}{year}{clock}" or "%m{mark}%d{mark}{year}{clock}"'
        )
    raise ValueError("which is neither an ISO 8601 time nor a number: for other spellings set input.time_format")


def _as_iso(match: re.Match[str]) -> str:
    month = _MONTH_NUMBERS.get(match["month"]) or int(match["month"])
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "PM")
    zone = "Z" if match["zone"] in ("UTC", "GMT") else match["zone"] or ""
    return f"{match['year']}-{month:02}-{int(match['day']):02}T{hour:02}{match['rest'] or ':00'}{zone}"
