"""What the user has declared about a market: its trading hours and its splits."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
import numpy as np
from msgspec import Meta

from learners.market.samples import DAY_US, ENDLESS_US
from state.arrays import Floats, Ints, Ints2
from state.table import Table

Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
SHUT = ENDLESS_US

_DAYS: tuple[Day, ...] = get_args(Day)
_HOURS = re.compile(r"([01]?\d|2[0-3]):([0-5]\d) ?- ?([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)")
_EPOCH = datetime(1970, 1, 1)


class Split(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    symbol: Annotated[str, Meta(min_length=1)]
    at: date
    ratio: Annotated[float, Meta(ge=1e-6, le=1e6)]
    """New shares for each old one."""


class Session(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    hours: str | tuple[str, ...]
    zone: str
    days: tuple[Day, ...] = _DAYS[:5]
    """The days on which it opens."""

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f'there is no time zone {self.zone!r}. Give one such as "America/New_York"') from None
        if not (self.minutes() and self.days):
            raise ValueError("a session needs `hours` and `days`")

    def minutes(self) -> list[tuple[int, int]]:
        """Each opening and close, from the opening day's midnight."""
        spans = []
        for text in [self.hours] if isinstance(self.hours, str) else self.hours:
            if not (match := _HOURS.fullmatch(text)):
                raise ValueError(f'`hours` must look like "09:30-16:00", not {text!r}')
            opens, closes = (60 * int(match[group]) + int(match[group + 1]) for group in (1, 3))
            spans.append((opens, closes if closes > opens else closes + 24 * 60))
        return sorted(spans)


Splits = Annotated[tuple[Split, ...], Meta(max_length=10_000)]


class Notes(NamedTuple):
    """An element for each tick."""

    opened_us: Ints
    """When its stretch of trading began, or SHUT."""
    break_us: Ints
    """How long the market was shut before that."""
    split: Floats
    """The ratio of the latest split declared, or NaN."""
    split_us: Ints
    """That split is news to a symbol whose clock is earlier than this."""


class Calendar:
    def __init__(self, table: Table, session: Session | None, splits: Sequence[Split]) -> None:
        self._table, self._session = table, session
        self._splits: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for split in sorted(splits, key=lambda split: split.at):
            starts_us = _moment_us(split.at.toordinal() - _EPOCH.toordinal(), 0, session)
            self._splits[split.symbol].append((starts_us, split.ratio))

    def notes(self, rows: Ints, ts_us: Ints, split: Floats | None) -> Notes:
        """`split` has the ratios that the ticks themselves carry."""
        count = len(rows)
        ratios = np.full(count, np.nan) if split is None else split.copy()
        notes = Notes(np.full(count, -ENDLESS_US), np.zeros(count, np.int64), ratios, np.full(count, ENDLESS_US))
        if self._session:
            days = ts_us // DAY_US
            for day in np.unique(days).tolist():
                ticks, (opens, closes) = np.flatnonzero(days == day), _stretches(self._session, day)
                latest = opens.searchsorted(ts_us[ticks], "right") - 1
                notes.opened_us[ticks] = np.where(ts_us[ticks] <= closes[latest], opens[latest], SHUT)
                notes.break_us[ticks] = opens[latest] - closes[latest - 1]
        if self._splits:
            undeclared = np.isnan(ratios)
            for row in np.unique(rows).tolist():
                for starts_us, ratio in self._splits.get(str(self._table.keys[row]), ()):
                    after = (rows == row) & (ts_us >= starts_us) & undeclared
                    ratios[after], notes.split_us[after] = ratio, starts_us
        return notes


def _moment_us(day: int, minute: int, session: Session | None) -> int:
    zone: tzinfo = ZoneInfo(session.zone) if session else UTC
    return round((_EPOCH + timedelta(days=day, minutes=minute)).replace(tzinfo=zone).timestamp()) * 10**6


@lru_cache(256)
def _stretches(session: Session, day: int) -> Ints2:
    """Openings and closes, from two weeks before a day to just after it. Hours that touch are one stretch."""
    stretches: list[list[int]] = []
    for near in range(day - 16, day + 2):
        if _DAYS[(near + _EPOCH.weekday()) % 7] in session.days:
            for span in session.minutes():
                opens, closes = (_moment_us(near, minute, session) for minute in span)
                if stretches and opens <= stretches[-1][1]:
                    stretches[-1][1] = max(closes, stretches[-1][1])
                else:
                    stretches.append([opens, closes])
    return np.array(stretches).T.copy()
