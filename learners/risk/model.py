"""The risk model: ticks in, and for each closed bar every symbol's figures and the portfolio's.

Volatility and traded value judge the next bar's jumps, so they go bar by bar. The rest then takes many bars at once.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from learners.jit import kernel
from learners.market.gate import Gate
from learners.market.samples import TickColumns
from learners.ops import Ops
from learners.risk.alarms import RiskAlarms, Shift
from learners.risk.bars import NO_BAR, AlignedBars, Arrivals, Rules
from learners.risk.beta import Beta
from learners.risk.lines import LINE, Lines
from learners.risk.liquidity import Liquidity
from learners.risk.portfolio import Portfolio
from learners.risk.returns import Returns
from learners.risk.settings import RiskSettings
from learners.uncertainty.volatility import Volatility
from state.arrays import Bools, Floats, Floats2, Ints
from state.table import ABSENT, Table

_LEAST_LINES = 1024


class Latest(NamedTuple):
    """What each symbol was last served. Until it has a bar, zeros."""

    returns: Ints
    volatility: Floats
    beta: Floats
    large_move_beta: Floats
    sector: Ints
    """Negative for none."""
    weight: Floats


class Bar(NamedTuple):
    end_us: int
    tick: int
    """The place in its batch of the tick that closed it."""
    symbols: int


class ClosedBars(NamedTuple):
    """Each bar has a line for each symbol of its universe, in the order of their names. The arrays go by line."""

    bars: list[Bar]
    portfolios: list[dict[str, Any] | None]
    shifts: list[Shift]
    lines: Lines
    ready: Bools
    latest: Latest
    market_return: Floats
    position_cap: Floats


class RiskModel:
    def __init__(self, settings: RiskSettings) -> None:
        self._settings, self._bar_us = settings, settings.bar_us()
        self.symbols, self.shared = symbols, shared = Table(settings.max_symbols), Table.shared()
        self.gate = Gate(symbols, "gate", settings.duplicate_window, settings.session, settings.splits)
        self.bars = AlignedBars(symbols, shared, Rules(self._bar_us, settings.lateness_us(), settings.leave_after))
        self._returns = Returns(symbols, shared, settings.leave_after)
        self._volatility = Volatility(symbols, "volatility", 1, 1, 0)
        self._beta = Beta(symbols, settings.large_move)
        self._liquidity = Liquidity(symbols, self._bar_us, settings.participation, settings.max_impact)
        self._portfolio = Portfolio(symbols, shared, settings)
        self._alarms = RiskAlarms(symbols, shared)
        self._latest = symbols.declare("latest", Latest)
        self._sorted_keys: list[str | None] = []
        self._sorted_rows = np.zeros(0, np.int64)

    def run(
        self, rows: Ints, ticks: TickColumns, signal: Floats, split: Floats | None = None
    ) -> tuple[list[ClosedBars], Ints]:
        """The bars that these ticks close, and a verdict on each tick."""
        samples, verdicts = self.gate.run(rows, ticks, split)
        arrivals = Arrivals(samples, ticks.price, ticks.size, signal, verdicts)
        return list(self._close(self._filled(arrivals), len(rows))), verdicts

    def advance(self, ts_us: int, final: bool) -> Iterator[ClosedBars]:
        return self._close(((number, 0) for number in iter(lambda: self.bars.due(ts_us, final), NO_BAR)), 0)

    def make_room(self, newcomer: str) -> bool:
        """Evict the symbols that have left. Only the market may take the place of one that is still there."""
        rows = self.bars.idle(self.symbols.live_rows())
        rows = np.setdiff1d(rows, self._returns.members())
        if not len(rows) and newcomer == self._settings.market:
            rows = self.symbols.least_used()[:1]
        if len(rows):
            self.symbols.evict(rows)
        return bool(len(rows))

    def erase(self, symbol: str) -> None:
        self.symbols.erase(symbol)

    def universe(self) -> list[str]:
        return sorted(str(self.symbols.keys[row]) for row in self._returns.members().tolist())

    def describe(self, symbol: str) -> dict[str, Any]:
        row = self.symbols.rows[symbol]
        figures = {name: column.item(row) for name, column in self._latest.arrays._asdict().items()}
        known = {
            name: value if figures["returns"] and math.isfinite(value) else None for name, value in figures.items()
        }
        return self.gate.describe(row) | known | ({"sector": None} if figures["sector"] < 0 else {})

    def correlation_map(self) -> tuple[list[str], Ints, Floats2]:
        names = [name for name in self.universe() if name != self._settings.market]
        rows = self.symbols.find(names)
        return names, self._latest.arrays.sector[rows], self._portfolio.correlation(rows) if names else np.eye(0)

    def _by_name(self) -> Ints:
        """Sums then run in an order that doesn't depend on which symbol happened to arrive first."""
        if self._sorted_keys != self.symbols.keys:
            self._sorted_keys, self._sorted_rows = (
                self.symbols.keys.copy(),
                self.symbols.find(sorted(self.symbols.rows)),
            )
        return self._sorted_rows

    def _filled(self, arrivals: Arrivals) -> Iterator[tuple[int, int]]:
        place, number, latest = self.bars.fill(arrivals, 0)
        while number != NO_BAR:
            yield number, latest
            place, number, tick = self.bars.fill(arrivals, place)
            latest = max(latest, tick)

    def _close(self, due: Iterator[tuple[int, int]], ticks: int) -> Iterator[ClosedBars]:
        """`due` gives each bar's number and the tick that closed it, once the bar before is closed."""
        upcoming = next(due, None)
        while upcoming:
            order, bars, used = self._by_name(), [], 0
            lines = np.zeros(max(ticks, _LEAST_LINES) + 2 * len(order), LINE)
            while upcoming and used + len(order) <= len(lines):
                number, tick = upcoming
                count = self._measure(number, order, lines[used:])
                bars.append(Bar((number + 1) * self._bar_us, tick, count))
                used += count
                upcoming = next(due, None)
            if used:
                yield self._conclude(bars, lines[:used])

    def _measure(self, number: int, order: Ints, room: Lines) -> int:
        """Close a bar, and return how many lines it has filled."""
        bars, kept = self.bars.close(number), self._latest.arrays.volatility
        lines = self._returns.run(number, order, bars, kept, self._liquidity.sums, room)
        self._liquidity.run(bars, lines)
        # Each step is the label of the last forecast, and the input of the next.
        rows, steps, (learn, ones, zeros) = lines["row"], lines["step"], _learn_then_predict(len(lines))
        twice = np.concatenate((steps, steps))
        ops = Ops(learn, np.concatenate((rows, rows)), ones, twice, zeros)
        kept[rows] = lines["volatility"] = self._volatility.run(ops, zeros, twice)[len(lines) :]
        return len(lines)

    def _conclude(self, bars: list[Bar], lines: Lines) -> ClosedBars:
        settings, kept = self._settings, self._latest.arrays
        rows, steps, volatility = lines["row"].copy(), lines["step"].copy(), lines["volatility"]
        self.symbols.changed[rows] = True
        bar = np.arange(len(bars)).repeat([each.symbols for each in bars])
        is_market = rows == (self.symbols.rows.get(settings.market, ABSENT) if settings.market else ABSENT)
        beta, large_move_beta = self._beta.run(lines, *self._market(bar, lines, lines["ordinary"], is_market))
        position_cap, returns = self._liquidity.position_cap(lines), np.empty(len(lines), np.int64)
        _count_returns(kept.returns, rows, steps, returns)

        held = np.flatnonzero(~is_market)
        cap = position_cap / (settings.capital or np.nan)
        # A return that spans missed bars holds market moves that the other symbols have already had.
        in_step = np.where(lines["span"] == 1, lines["ordinary"], np.nan)
        inputs = in_step, volatility, beta, lines["signal"], np.where(np.isnan(cap), np.inf, cap), lines["change"]
        sector, weight = np.full(len(lines), -1), np.zeros(len(lines))
        sector[held], weight[held], portfolios = self._hold(
            np.bincount(bar[held], minlength=len(bars)), rows[held], *(column[held] for column in inputs)
        )
        latest = Latest(returns, volatility, beta, large_move_beta, sector, weight)
        for column, values in zip(kept, latest, strict=True):
            column[rows] = values  # Of a row that is named twice, the last assignment stays.
        ready = (returns >= settings.ready_after) & np.isfinite(volatility + beta)
        shown, shifts = self._market(bar, lines, lines["change"], is_market)[1], self._alarms.run(bar, rows, steps)
        return ClosedBars(bars, portfolios, shifts, lines, ready, latest, shown, position_cap)

    def _hold(self, counts: Ints, rows: Ints, *inputs: Floats) -> tuple[Ints, Floats, list[dict[str, Any] | None]]:
        """Run the portfolio through bars of so many lines."""
        sector, weight = np.empty(len(rows), np.int64), np.empty(len(rows))
        figures: list[dict[str, Any] | None] = [None] * len(counts)
        for place, (count, stop) in enumerate(zip(counts.tolist(), counts.cumsum().tolist(), strict=True)):
            if count:
                part = slice(stop - count, stop)
                sector[part], weight[part], figures[place] = self._portfolio.run(
                    rows[part], *[column[part] for column in inputs]
                )
        return sector, weight, figures

    def _market(self, bar: Ints, lines: Lines, returns: Floats, is_market: Bools) -> tuple[Bools, Floats]:
        """For each line: whether the market has a price in its bar, and its return since the last one."""
        part = is_market & lines["priced"] if self._settings.market else lines["span"] == 1
        count, total = np.bincount(bar, part), np.bincount(bar, np.where(part, returns, 0))
        priced = count > 0 if self._settings.market else np.ones(len(count), np.bool_)
        return priced[bar], (total / np.where(count > 0, count, np.nan))[bar]


@functools.lru_cache(4)
def _learn_then_predict(count: int) -> tuple[Bools, Floats, Ints]:
    return np.arange(2 * count) < count, np.ones(2 * count), np.zeros(2 * count, np.int64)


@kernel
def _count_returns(totals: Ints, rows: Ints, steps: Floats, so_far: Ints) -> None:
    for line, row in enumerate(rows):
        totals[row] += math.isfinite(steps[line])
        so_far[line] = totals[row]
