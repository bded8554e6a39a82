"""The risk model: ticks in, and for each closed bar every symbol's figures and the portfolio's."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from learners.market.gate import Gate
from learners.market.samples import TickColumns
from learners.ops import Ops
from learners.risk.alarms import RiskAlarms, Shift
from learners.risk.bars import NO_BAR, AlignedBars, Arrivals, Rules
from learners.risk.beta import Beta
from learners.risk.liquidity import Depth, Liquidity
from learners.risk.portfolio import Portfolio
from learners.risk.returns import Moves, Returns
from learners.risk.settings import RiskSettings
from learners.uncertainty.volatility import Volatility
from state.arrays import Bools, Floats, Floats2, Ints
from state.table import ABSENT, Table


class Latest(NamedTuple):
    """What each symbol was last served. Until it has a bar, zeros."""

    returns: Ints
    volatility: Floats
    beta: Floats
    large_move_beta: Floats
    sector: Ints
    """Negative for none."""
    weight: Floats


class ClosedBar(NamedTuple):
    """The arrays have an element for each symbol of the universe, in the order of their names."""

    end_us: int
    names: list[str]
    ready: Bools
    latest: Latest
    moves: Moves
    market_return: float
    spread: Floats
    depth: Depth
    portfolio: dict[str, Any] | None
    shifts: list[Shift]
    tick: int = 0
    """The place in its batch of the tick that closed it."""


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

    def run(
        self, rows: Ints, ticks: TickColumns, signal: Floats, split: Floats | None = None
    ) -> tuple[list[ClosedBar], Ints]:
        """The bars that these ticks close, and a verdict on each tick."""
        samples, verdicts = self.gate.run(rows, ticks, split)
        arrivals = Arrivals(samples, ticks.price, ticks.size, signal, verdicts)
        closed: list[ClosedBar] = []
        place, due, tick = self.bars.fill(arrivals, 0)
        while due != NO_BAR:
            closed.append(self._close(due)._replace(tick=max(tick, closed[-1].tick if closed else 0)))
            place, due, tick = self.bars.fill(arrivals, place)
        return closed, verdicts

    def advance(self, ts_us: int, final: bool) -> Iterator[ClosedBar]:
        while (due := self.bars.due(ts_us, final)) != NO_BAR:
            yield self._close(due)

    def make_room(self, newcomer: str) -> bool:
        """Evict the symbols that have left. Only the market may take the place of one that is still there."""
        rows = self.bars.idle(self.symbols.live_rows())
        rows = np.setdiff1d(rows, self._returns.members())
        if not len(rows) and newcomer == self._settings.market:
            rows = self.symbols.least_used()[:1]
        if len(rows):
            self._portfolio.forget(rows)
            self.symbols.evict(rows)
        return bool(len(rows))

    def erase(self, symbol: str) -> None:
        if symbol in self.symbols.rows:
            self._portfolio.forget(self.symbols.find([symbol]))
            self.symbols.erase(symbol)

    def universe(self) -> list[str]:
        return self._by_name(self._returns.members())[0]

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

    def _by_name(self, rows: Ints) -> tuple[list[str], Ints]:
        """Sums then run in an order that doesn't depend on which symbol happened to arrive first."""
        names = sorted(str(self.symbols.keys[row]) for row in rows.tolist())
        return names, self.symbols.find(names)

    def _close(self, number: int) -> ClosedBar:
        settings, kept, end_us = self._settings, self._latest.arrays, (number + 1) * self._bar_us
        bars = self.bars.close(number)
        names, rows = self._by_name(self._returns.universe(bars))
        bars = bars[rows]
        self.symbols.changed[rows] = True
        moves = self._returns.run(number, rows, bars, kept.volatility[rows], self._liquidity.usual_value(rows))
        is_market = rows == (self.symbols.rows.get(settings.market, ABSENT) if settings.market else ABSENT)
        ordinary = moves.ordinary()
        market_priced, market = self._market(moves, ordinary, is_market)
        beta, large_move_beta = self._beta.run(rows, moves.priced, ordinary, market_priced, market)
        steps = ordinary / np.sqrt(np.maximum(moves.span, 1))
        volatility = self._next_volatility(rows, steps, end_us)
        depth = self._liquidity.run(rows, bars)

        held, figures = ~is_market, None
        sector, weight = np.full(len(rows), -1), np.zeros(len(rows))
        if held.any():
            cap = np.nan_to_num(depth.position_cap / (settings.capital or np.nan), nan=np.inf, posinf=np.inf)
            # A return that spans missed bars holds market moves that the other symbols have already had.
            in_step = np.where(moves.span == 1, ordinary, np.nan)
            inputs = rows, in_step, volatility, beta, moves.signal, cap, moves.change
            result = self._portfolio.run(*(column[held] for column in inputs))
            sector[held], weight[held], figures = result.sector, result.weight, result.figures
        latest = Latest(kept.returns[rows] + np.isfinite(steps), volatility, beta, large_move_beta, sector, weight)
        for column, values in zip(kept, latest, strict=True):
            column[rows] = values
        ready = (latest.returns >= settings.ready_after) & np.isfinite(volatility + beta)
        spread = np.where(bars["price"] > 0, bars["spread"], np.nan)
        shown = self._market(moves, moves.change, is_market)[1]
        return ClosedBar(
            end_us, names, ready, latest, moves, shown, spread, depth, figures, self._alarms.run(rows, steps)
        )

    def _market(self, moves: Moves, returns: Floats, is_market: Bools) -> tuple[bool, float]:
        """Whether the market has a price in this bar, and its return since the last one."""
        if self._settings.market:
            priced = bool(moves.priced[is_market].any())
            return priced, float(returns[is_market][0]) if priced else math.nan
        in_step = returns[moves.span == 1]
        return True, float(in_step.mean()) if len(in_step) else math.nan

    def _next_volatility(self, rows: Ints, steps: Floats, end_us: int) -> Floats:
        """Each step is the label of the last forecast, and the input of the next."""
        count = 2 * len(rows)
        twice = np.tile(steps, 2)
        ops = Ops(np.arange(count) < len(rows), np.tile(rows, 2), np.ones(count), twice, np.full(count, end_us))
        return self._volatility.run(ops, np.zeros(count, np.int64), twice)[len(rows) :]
