"""A list of trades, filled against the prices that follow them."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from learners.trading.book import Prices
from learners.trading.simulator import Simulator, Symbols, checked_prices


class Trade(NamedTuple):
    ts_us: int
    symbol: str
    quantity: float
    """Negative to sell."""


class TradeSimulator:
    """Fills each trade at its symbol's first later price. Trades that meet at one price are netted."""

    def __init__(self, trades: Iterable[Trade], fee_bps: float = 0.0, holdout_us: int | None = None) -> None:
        self.account = Simulator("quantity", fee_bps, holdout_us)
        by_symbol: dict[str, list[Trade]] = {}
        for each in sorted(trades):
            if not math.isfinite(each.quantity):
                raise ValueError(f"a trade's quantity must be finite: {each}")
            by_symbol.setdefault(each.symbol, []).append(each)
        self.account.symbols.number(list(by_symbol))
        self._times = [np.array([each.ts_us for each in own], np.int64) for own in by_symbol.values()]
        self._positions = [np.cumsum([0.0, *(each.quantity for each in own)]) for own in by_symbol.values()]
        self._filled = [0] * len(by_symbol)

    @property
    def symbols(self) -> Symbols:
        return self.account.symbols

    def run(self, ts_us: ArrayLike, symbol: str | Sequence[str], price: ArrayLike, spread: ArrayLike = 0) -> None:
        self.trade(checked_prices(self.symbols, ts_us, symbol, price, spread))

    def trade(self, prices: Prices) -> None:
        """As `run`, unchecked, with the numbers that `symbols` gives."""
        listed = prices.symbol < len(self._times)
        prices = Prices._make(column[listed] for column in prices)
        target = np.full(len(prices.symbol), np.nan)
        for symbol in np.unique(prices.symbol).tolist():
            lines = np.flatnonzero(prices.symbol == symbol)
            due = self._times[symbol].searchsorted(prices.ts_us[lines])
            target[lines] = np.where(due > 0, self._positions[symbol][due], np.nan)
            self._filled[symbol] = int(due[-1])
        self.account.trade(prices, target, known_before=True)

    def counts(self) -> tuple[int, int]:
        """Trades filled, and trades that no later price has met."""
        return sum(self._filled), sum(map(len, self._times)) - sum(self._filled)
