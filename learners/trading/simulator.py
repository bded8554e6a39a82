"""A strategy's account beside buy-and-hold, in bounded memory."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from learners.trading.book import OWN_EQUITY, POSITION, QUANTITY, SHARED_EQUITY, Prices, trade
from learners.trading.performance import Curve
from learners.trading.periods import Periods, with_room
from state.arrays import Floats, Floats2, Ints

MAX_SYMBOLS = 100_000
_SIZINGS = {"per_symbol": OWN_EQUITY, "portfolio": SHARED_EQUITY, "quantity": QUANTITY}


def positions_from_forecasts(forecast: ArrayLike, cost: ArrayLike = 0.0) -> Floats:
    """All in on the side of a forecast that exceeds the cost of trading, flat without one, and else no order."""
    known = np.nan_to_num(np.asarray(forecast, np.float64))
    return np.where((np.abs(known) > np.asarray(cost)) | (known == 0), np.sign(known), np.nan)


class Symbols:
    """Numbers symbols in order of appearance. Those past `MAX_SYMBOLS` get that number, and aren't simulated."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def number(self, names: Sequence[str]) -> Ints:
        for name in dict.fromkeys(names):
            if len(self.numbers) < MAX_SYMBOLS:
                self.numbers.setdefault(name, len(self.numbers))
        return np.array([self.numbers.get(name, MAX_SYMBOLS) for name in names], np.int64)


class Simulator:
    """Trades toward each target at the symbol's first price with a later time, paying half the spread and the fee.

    With `sizing="per_symbol"` the capital is split equally, and a target is a share of the symbol's own account. With
    "portfolio" it is a weight in one account, and prices come in order of time. With "quantity" it counts units.

    >>> simulator = Simulator()
    >>> simulator.run([1, 2, 3], "X", price=[90, 100, 110], target=[-1, np.nan, np.nan])
    >>> round(simulator.strategy().performance().total_return, 6)
    -0.1
    """

    def __init__(
        self,
        sizing: Literal["per_symbol", "portfolio", "quantity"] = "per_symbol",
        fee_bps: float = 0.0,
        holdout_us: int | None = None,
    ) -> None:
        if sizing not in _SIZINGS:
            raise ValueError(f"`sizing` must be one of {', '.join(_SIZINGS)}, not {sizing!r}")
        if not 0 <= fee_bps < 10_000:
            raise ValueError(f"the fee must be from 0 to under 10000 basis points, not {fee_bps}")
        self.symbols = Symbols()
        self._sizing, self._fee = _SIZINGS[sizing], fee_bps / 1e4
        self._book, self._held = np.zeros(0, POSITION), np.zeros(0, POSITION)
        self._shared_profit = np.zeros(1)
        self._periods = Periods(6, holdout_us)

    def run(
        self, ts_us: ArrayLike, symbol: str | Sequence[str], price: ArrayLike, target: ArrayLike, spread: ArrayLike = 0
    ) -> None:
        """Take in prices, each with the target chosen on seeing it, or NaN for none. `spread` is a share of the mid."""
        targets = np.full(np.shape(ts_us), target, np.float64)
        if np.isinf(targets).any():
            raise ValueError("a `target` must be finite, or NaN for no order")
        self.trade(checked_prices(self.symbols, ts_us, symbol, price, spread), targets)

    def trade(self, prices: Prices, target: Floats, known_before: bool = False) -> None:
        """As `run`, unchecked. If `known_before`, each target was chosen before its line's price, and fills at it."""
        if not (kept := prices.symbol < MAX_SYMBOLS).all():
            prices, target = Prices._make(column[kept] for column in prices), target[kept]
        self._make_room(prices.symbol)
        own, held = np.zeros((2, len(target), 3))
        trade(self._book, self._shared_profit, self._sizing, self._fee, prices, target, known_before, own)
        trade(
            self._held,
            np.zeros(1),
            OWN_EQUITY,
            self._fee,
            prices,
            self._first_orders(prices, target),
            known_before,
            held,
        )
        self._periods.add(prices.ts_us, np.hstack([own, held]))

    def order(self, symbol: Ints, ts_us: Ints, target: Floats) -> None:
        """Place orders between prices."""
        given = ~np.isnan(target) & (symbol < MAX_SYMBOLS)
        symbol = symbol[given]
        self._make_room(symbol)
        self._book["target"][symbol], self._book["ordered_us"][symbol] = target[given], ts_us[given]
        self._book["ordered"][symbol] = True
        waiting = symbol[self._held["target"][symbol] == 0]
        self._held["target"][waiting], self._held["ordered"][waiting] = 1.0, True
        self._held["ordered_us"][waiting] = self._book["ordered_us"][waiting]

    def strategy(self) -> Curve:
        capitals = {OWN_EQUITY: self._symbols_held(), SHARED_EQUITY: 1, QUANTITY: self.largest_value()}
        ts_us, sums = self._periods.read()
        return _curve(ts_us, sums[:, :3], capitals[self._sizing])

    def buy_and_hold(self) -> Curve:
        """An equal part of the capital in each symbol, bought when its first order fills."""
        ts_us, sums = self._periods.read()
        return _curve(ts_us, sums[:, 3:], self._symbols_held())

    def largest_value(self) -> float:
        """The sum of each symbol's largest position as filled: the capital, when targets are quantities."""
        return float(self._book["largest_value"].sum())

    def _symbols_held(self) -> int:
        return int(np.count_nonzero(self._held["quantity"]))

    def _make_room(self, symbol: Ints) -> None:
        self._book, self._held = with_room(self._book, symbol), with_room(self._held, symbol)

    def _first_orders(self, prices: Prices, target: Floats) -> Floats:
        lines = np.flatnonzero((self._held["target"][prices.symbol] == 0) & ~np.isnan(target))
        orders = np.full(len(target), np.nan)
        orders[lines[np.unique(prices.symbol[lines], return_index=True)[1]]] = 1.0
        return orders


def _curve(ts_us: Ints, sums: Floats2, capital: float) -> Curve:
    return Curve(ts_us, *(sums.T / (capital or 1)))


def checked_prices(
    symbols: Symbols, ts_us: ArrayLike, symbol: str | Sequence[str], price: ArrayLike, spread: ArrayLike
) -> Prices:
    times = np.asarray(ts_us)
    if times.ndim != 1 or (len(times) and times.dtype.kind not in "iu"):
        raise ValueError("`ts_us` must be a list of whole microseconds since the epoch")
    names = [symbol] * len(times) if isinstance(symbol, str) else list(symbol)
    if len(names) != len(times):
        raise ValueError(f"there are {len(times)} times, but {len(names)} symbols")
    mid, spreads = np.full(len(times), price, np.float64), np.full(len(times), spread, np.float64)
    if not ((mid > 0) & (mid < 1e15)).all():
        raise ValueError("each `price` must be above zero and below 1e15")
    if not ((spreads >= 0) & (spreads < 2)).all():
        raise ValueError("each `spread` must be a share of the mid, from 0 to under 2")
    if len(symbols.numbers.keys() | names) > MAX_SYMBOLS:
        raise ValueError(f"at most {MAX_SYMBOLS} symbols can be simulated")
    return Prices(symbols.number(names), times.astype(np.int64), mid, spreads)
