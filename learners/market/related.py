"""Other symbols' returns as features: how far each has moved since the forecast symbol's previous sample.

A sample sees only ticks that came before it and aren't dated after it. The second rule matters for bars, which are
answered late: by then the related symbol has moved on, and that move belongs to the label.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from learners.jit import helper, kernel
from learners.market.samples import TRUSTED, Samples
from state.arrays import Floats, Floats2, Floats3, Ints, Ints2, Ints3
from state.table import Table

HISTORY = 256
"""Distinct times, or bars, kept of each related symbol."""


class History(NamedTuple):
    """In the shared row: a ring of levels for each related symbol."""

    ts_us: Ints3
    level: Floats3
    entries: Ints2
    erasures: Ints2


class Follower(NamedTuple):
    """In each symbol's row, for each related symbol."""

    seen_level: Floats2
    seen_life: Ints2
    """One more than the related symbol's erasures when `seen_level` was read, or 0 if it never was."""
    signals: Floats3


def related_names(symbols: Sequence[str], lags: int, half_lives: Sequence[float]) -> tuple[str, ...]:
    columns = [*(f"returns_{lag + 1}" for lag in range(lags)), *(f"trend_{half_life:g}" for half_life in half_lives)]
    return tuple(f"{symbol}.{column}" for symbol in symbols for column in columns)


class Related:
    def __init__(
        self, keys: Table, shared: Table, symbols: Sequence[str], lags: int, rates: Floats, bar_us: int
    ) -> None:
        self._keys, self._shared, self._symbols = keys, shared, symbols
        self._rates, self._bar_us = rates, bar_us
        each, ring = (len(symbols),), (len(symbols), HISTORY)
        self._shape = len(symbols), lags + len(rates)
        self._history = shared.declare("related", History, ts_us=ring, level=ring, entries=each, erasures=each)
        self._followers = keys.declare("related", Follower, seen_level=each, seen_life=each, signals=self._shape)

    def run(self, ticks: Samples, samples: Samples) -> Floats2:
        """Take in the gate's `ticks`, and give a line of features for each of the `samples` that they led to."""
        x, rows = np.empty((len(samples), math.prod(self._shape))), self._keys.find(self._symbols)
        if _follow(self._history.arrays, self._followers.arrays, rows, self._bar_us, self._rates, ticks, samples, x):
            self._shared.changed[0] = True
        return x

    def erase(self, symbol: str) -> None:
        if symbol in self._symbols:
            history, place = self._history.arrays, (0, self._symbols.index(symbol))
            history.ts_us[place] = history.level[place] = history.entries[place] = 0
            history.erasures[place] += 1
            self._shared.changed[0] = True


@helper
def _record(history: History, other: int, ts_us: int, step: float) -> None:
    """Only ordinary steps add to the level, so a gap, or a return from eviction, is no move."""
    last = (history.entries[0, other] - 1) % HISTORY
    level = history.level[0, other, last] + (0.0 if math.isnan(step) else step)
    if history.entries[0, other] == 0 or history.ts_us[0, other, last] != ts_us:
        last = history.entries[0, other] % HISTORY
        history.entries[0, other] += 1
    history.ts_us[0, other, last], history.level[0, other, last] = ts_us, level


@helper
def _move_since_seen(history: History, followers: Follower, row: int, other: int, ts_us: int) -> float:
    entries, life = history.entries[0, other], history.erasures[0, other] + 1
    for entry in range(entries - 1, max(entries - HISTORY, 0) - 1, -1):
        if history.ts_us[0, other, entry % HISTORY] <= ts_us:
            level = history.level[0, other, entry % HISTORY]
            move = level - followers.seen_level[row, other] if followers.seen_life[row, other] == life else 0.0
            followers.seen_level[row, other], followers.seen_life[row, other] = level, life
            return float(move)
    followers.seen_level[row, other], followers.seen_life[row, other] = 0.0, 0
    return 0.0


@helper
def _push(signals: Floats, rates: Floats, move: float) -> None:
    lags = len(signals) - len(rates)
    for lag in range(lags - 1, 0, -1):
        signals[lag] = signals[lag - 1]
    signals[0] = move
    for speed in range(len(rates)):
        trend = signals[lags + speed] + rates[speed] * (move - signals[lags + speed])
        signals[lags + speed] = trend if abs(trend) > 1e-100 else 0.0  # Subnormal numbers are slow.


@kernel
def _follow(
    history: History,
    followers: Follower,
    related_rows: Ints,
    bar_us: int,
    rates: Floats,
    ticks: Samples,
    samples: Samples,
    x: Floats2,
) -> bool:
    """Returns whether the history changed."""
    taken, recorded, width = 0, False, followers.signals.shape[2]
    for line in range(len(samples) + 1):
        while taken < len(ticks) and (line == len(samples) or ticks[taken]["tick"] <= samples[line]["tick"]):
            tick = ticks[taken]
            taken += 1
            for other in range(len(related_rows)):
                if tick["row"] == related_rows[other] and tick["role"] == TRUSTED:
                    dated_us = (tick["ts_us"] // bar_us + 1) * bar_us if bar_us else tick["ts_us"]
                    _record(history, other, dated_us, tick["step"])
                    recorded = True
        if line == len(samples):
            break
        sample = samples[line]
        row = sample["row"]
        for other in range(len(related_rows)):
            signals = followers.signals[row, other]
            # A related symbol's own returns are among its features already.
            if sample["role"] == TRUSTED and row != related_rows[other]:
                move = _move_since_seen(history, followers, row, other, sample["ts_us"])
                if not math.isnan(sample["step"]):
                    _push(signals, rates, move)
            for column in range(width):
                x[line, other * width + column] = signals[column]
    return recorded
