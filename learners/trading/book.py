"""Positions, marked to each price and traded toward their targets."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from state.arrays import ArrayType, Floats, Floats2, Ints

POSITION = np.dtype(
    [
        *((name, np.float64) for name in ("price", "quantity", "target", "profit", "largest_value")),
        ("ordered_us", np.int64),
        ("ordered", np.bool_),
    ],
    align=True,
)
Positions = Annotated[NDArray[np.void], ArrayType(POSITION, 1)]

OWN_EQUITY, SHARED_EQUITY, QUANTITY = range(3)
"""What a target counts: a share of the symbol's own account or of the one account of all symbols, or units."""
PROFIT, COSTS, TRADED = range(3)


class Prices(NamedTuple):
    symbol: Ints
    ts_us: Ints
    mid: Floats
    spread: Floats
    """Ask less bid, over the mid."""


@kernel
def trade(
    book: Positions,
    shared_profit: Floats,
    sizing: int,
    fee: float,
    prices: Prices,
    target: Floats,
    known_before: bool,
    out: Floats2,
) -> None:
    """Each account starts with 1. A shared one is marked to all prices of one time before any order is sized."""
    start = 0
    while start < len(target):
        stop = start + 1
        while sizing == SHARED_EQUITY and stop < len(target) and prices.ts_us[stop] == prices.ts_us[start]:
            stop += 1
        for line in range(start, stop):
            position = book[prices.symbol[line]]
            out[line, PROFIT] = position.quantity * (prices.mid[line] - position.price)
            position.price = prices.mid[line]
            position.profit += out[line, PROFIT]
            shared_profit[0] += out[line, PROFIT]
        shared_equity = 1 + shared_profit[0]
        for line in range(start, stop):
            symbol, ts_us = prices.symbol[line], prices.ts_us[line]
            position = book[symbol]
            if known_before:
                _order(book, symbol, ts_us - 1, target[line])
            if position.ordered and position.ordered_us < ts_us:
                equity = shared_equity if sizing == SHARED_EQUITY else 1 + position.profit
                wanted = position.target * (1.0 if sizing == QUANTITY else max(equity, 0.0) / position.price)
                out[line, TRADED] = abs(wanted - position.quantity) * position.price
                cost = out[line, TRADED] * (prices.spread[line] / 2 + fee)
                out[line, COSTS] = cost
                out[line, PROFIT] -= cost
                position.profit -= cost
                shared_profit[0] -= cost
                position.quantity, position.ordered = wanted, False
                if out[line, TRADED]:
                    position.largest_value = max(position.largest_value, abs(wanted) * position.price)
            if not known_before:
                _order(book, symbol, ts_us, target[line])
        start = stop


@helper
def _order(book: Positions, symbol: int, ts_us: int, target: float) -> None:
    if not math.isnan(target):
        position = book[symbol]
        position.target, position.ordered_us, position.ordered = target, ts_us, True
