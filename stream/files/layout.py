"""Which of a table's columns hold which fields, and of which symbols."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from state.errors import UsageError
from stream.decoding.events import Fields
from stream.decoding.mapping.paths import BUILT_IN, parse_path
from stream.decoding.mapping.rules import as_source
from stream.decoding.settings import InputSettings
from stream.files.unpack import STANDARD_INPUT

_TIME_TITLES = {"ts", "date", "time", "datetime", "timestamp", "day"}
_SYMBOL_TITLE = re.compile(
    r"(symbol|sym|ticker|tic|name|instrument|product|pair|asset|stock|security|company|coin|currency|market|contract"
    r"|code|isin|cusip|permno|ric|figi|s)(id|name|code|symbol|ticker|pair)?"
)
_TICKER = re.compile(r"(?=.*[A-Z])[A-Z0-9^][A-Z0-9./=-]{0,11}")
_MEASURE = re.compile(r"open|high|low|close|vol|price|bid|ask|last|size|qty|vwap|^(mid|px|id|per|side|[ohlcv])$")
_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|dat|data|parquet|pq|gz|bz2|xz|zst|zip))+$", re.IGNORECASE)
_PERIOD = re.compile(r"(?<=.)[-_](?:(?:trades|aggTrades|\d+[smhdw])[-_])?\d{4}-\d\d(?:-\d\d)?$")


class Group(NamedTuple):
    """The columns that make one event of each row."""

    symbol: str | None
    """To add to it."""
    places: list[int]


class Layout(NamedTuple):
    names: list[str]
    """For each column."""
    groups: list[Group]
    """If there are several, each begins with the time, and gives no event where the rest of it is blank."""
    numbers: tuple[str, ...]
    time: str | None
    exact: set[str]
    """Times and ids, which need every digit."""


class Expected:
    """What a pipeline and its mapping look for in one table."""

    def __init__(self, name: str, settings: InputSettings, fields: Fields) -> None:
        self.name, self.settings = name, settings
        self.rules = settings.source_columns(fields)
        self._mapping = settings.rules_for(fields.known) if settings.mapped else []
        self.known = tuple(dict.fromkeys(title for rule in self.rules for title in rule.known))
        self.numbers = tuple(dict.fromkeys(title for rule in self.rules for title in rule.numbers))
        self._has_symbols = {"symbol", "price", "bid"} <= set(fields.known) and "symbol" in fields.required
        self._times, self._symbols = self._sources("ts"), self._sources("symbol")
        self._exact = self._times.union(*map(self._sources, {"id", "user", "item"} & set(fields.known)))

    def layout(self, titles: Sequence[str], where: str) -> Layout | None:
        """None if these titles are not the header."""
        if self.settings.wide:
            return self._wide(titles, where)
        names = self._matched(titles)
        if any(set(rule.required) <= set(names) and set(rule.known) & set(names) for rule in self.rules):
            lacks_symbol = self._has_symbols and "symbol" in self.known and not self._symbols & set(names)
        elif self._fits_but_for_symbol(names):
            lacks_symbol = True
        else:
            return self._wide(titles, where) if self.settings.wide is None and self._looks_wide(titles) else None
        self._refuse_repeats(names, self.known, where)
        symbol = self._symbol(names, where) if lacks_symbol else None
        return self._layout(names, [Group(symbol, [place for place, name in enumerate(names) if name])])

    def by_ticker(self, titles: Sequence[str], tickers: Sequence[str], where: str) -> Layout | None:
        """For a time, then columns that each have a title and a ticker."""
        names, groups = [self._time_name(titles[0]), *self._matched(titles[1:])], dict[str, list[int]]()
        if not self._fits_but_for_symbol(names):
            return None
        for place, ticker in enumerate(tickers):
            if place and ticker:
                groups.setdefault(ticker, [0]).append(place)
        for places in groups.values():
            self._refuse_repeats([names[place] for place in places], self.known, where)
        declared = self.settings.symbol if len(groups) == 1 else None
        return self._layout(names, [Group(declared or ticker, places) for ticker, places in groups.items()])

    def mismatch(self) -> str:
        wanted = (" and ".join(rule.required) for rule in self.rules if rule.required)
        return f"names {', or '.join(dict.fromkeys(wanted)) or 'a field'}"

    def _layout(self, names: list[str], groups: list[Group]) -> Layout:
        time = next((name for name in names if name in self._times), None)
        return Layout(names, groups, self.numbers, time, self._exact)

    def _sources(self, field: str) -> set[str]:
        """The titles that this field is read from."""
        if not self.settings.mapped:
            return {field} & set(self.known)
        sources = (as_source(rule.fields[field]) for rule in self._mapping if field in rule.fields)
        paths = (path for source in sources for path in source.paths() if path not in BUILT_IN)
        return set(self.known) & {step for path in paths for step in parse_path(path).steps[:1]}

    def _matched(self, titles: Iterable[str]) -> list[str]:
        """Each known title spelled its own way. Where two differ only in case or spacing, they must be exact."""
        alike = [_letters(name) for name in self.known]
        loose = {letters: name for letters, name in zip(alike, self.known, strict=True) if alike.count(letters) == 1}
        return [loose.get(_letters(title), title) for title in titles]

    def _fits_but_for_symbol(self, names: list[str]) -> bool:
        return self._has_symbols and any(
            "symbol" in rule.known and set(rule.required) <= {*names, "symbol"} and set(rule.numbers) & set(names)
            for rule in self.rules
        )

    def _symbol(self, names: list[str], where: str) -> str:
        if self.settings.symbol:
            return self.settings.symbol
        if likely := next((name for name in names if _SYMBOL_TITLE.fullmatch(_letters(name))), None):
            raise UsageError(
                f"{where}: no column is called `symbol`. If {likely!r} holds the symbols, map `symbol` to it; "
                "if the table is about one symbol, set input.symbol."
            )
        if self.name == STANDARD_INPUT:
            raise UsageError(f"{where}: no column is called `symbol`: add one, or set input.symbol.")
        return _PERIOD.sub("", _SUFFIXES.sub("", PurePath(self.name).name))

    def _looks_wide(self, titles: Sequence[str]) -> bool:
        tickers = [title for title in titles[1:] if title]
        return (
            self._has_symbols
            and len(tickers) > 1
            and _letters(titles[0]) in _TIME_TITLES
            and all(map(_TICKER.fullmatch, tickers))
            and not any(
                _MEASURE.search(word) or _SYMBOL_TITLE.fullmatch(word) or word in _TIME_TITLES
                for word in map(_letters, tickers)
            )
        )

    def _wide(self, titles: Sequence[str], where: str) -> Layout | None:
        if not self._has_symbols or not self._sources("price"):
            raise UsageError("input.wide is for prices, which this pipeline doesn't read.")
        times = {*map(_letters, self._times), *_TIME_TITLES}
        timed = [place for place, title in enumerate(titles) if _letters(title) in times]
        time = timed[0] if timed else 0
        symbols = {place: title for place, title in enumerate(titles) if title and place != time}
        if not symbols or (not timed and titles[0]):
            return None
        if len(timed) > 1:
            raise UsageError(f"{where}: more than one column holds a time: join them, or drop all but one.")
        self._refuse_repeats(list(symbols.values()), symbols.values(), where)
        names = [min(self._sources("price"), key=self.known.index)] * len(titles)
        names[time] = self._time_name(titles[time])
        return self._layout(names, [Group(symbol, [time, place]) for place, symbol in symbols.items()])

    def _time_name(self, title: str) -> str:
        [name] = self._matched([title])
        return name if name in self._times else min(self._times, key=self.known.index, default="ts")

    def _refuse_repeats(self, names: list[str], among: Iterable[str], where: str) -> None:
        if twice := [name for name in among if names.count(name) > 1]:
            raise UsageError(f"{where}: more than one column is called `{twice[0]}`: rename or drop all but one.")


def _letters(title: str) -> str:
    return re.sub(r"[\s_.-]+", "", title).casefold()
