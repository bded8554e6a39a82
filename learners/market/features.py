"""Causal features: each is a function of a key's trusted samples up to and including the current one.

The kernel keeps a line of signals for each key, and a model's input is a selection of them, or of their products.
A signal that the feed can't supply stays zero, which a model with a prior ignores.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from learners.market.samples import DAY_US, TRUSTED, Samples
from learners.prefetch import AHEAD, fetch
from state.arrays import ArrayType, Floats, Floats2, Ints2
from state.table import Table

DEFAULT_FEATURES = (
    *("returns", "trend", "sign_trend"),
    "trade_flow",
    *("imbalance", "depletion", "order_flow"),
    *("imbalance*activity", "imbalance*relative_spread", "sign_trend*relative_spread"),
)
MAX_FEATURES = 128

# The line of signals: these single ones, then the lagged families, then those with one signal for each half-life.
_ONE, _SPREAD, _RELATIVE_SPREAD, _IMBALANCE, _DEPLETION, _DAY_SINE, _DAY_COSINE, _MONDAY = range(8)
_FIRST_LAG = _MONDAY + 7
_SINGLE = {
    "spread": [""],
    "relative_spread": [""],
    "imbalance": [""],
    "depletion": [""],
    "time_of_day": ["_sin", "_cos"],
    "day_of_week": ["_mon", "_tue", "_wed", "_thu", "_fri", "_sat", "_sun"],
}
_LAGGED = ("returns", "normalized_returns")
_SMOOTHED = ("trend", "sign_trend", "price_to_average", "bollinger", "order_flow", "trade_flow", "activity")
_TREND, _SIGN_TREND, _PRICE_TO_AVERAGE, _BOLLINGER, _ORDER_FLOW, _TRADE_FLOW, _ACTIVITY = range(len(_SMOOTHED))
FAMILIES = (*_SINGLE, *_LAGGED, *_SMOOTHED)

_SCALE_MEMORY = 100
_LARGEST_NORMALIZED = 10.0

_KEY = np.dtype(
    [
        (name, np.float64)
        for name in (
            "steps",
            "variance",
            "trades",
            "mean_size",
            "quotes",
            "mean_spread",
            "bid",
            "ask",
            "bid_size",
            "ask_size",
        )
    ]
)


class FeatureState(NamedTuple):
    key: Annotated[NDArray[np.void], ArrayType(_KEY, 1)]
    signals: Floats2
    price_variance: Floats2


class FeatureSet:
    """Turns names such as "trend" or "imbalance*spread" into a model's input columns."""

    def __init__(self, wanted: Sequence[str], lags: int, half_lives: Sequence[float]) -> None:
        suffixes = (
            _SINGLE
            | {family: [f"_{lag + 1}" for lag in range(lags)] for family in _LAGGED}
            | {family: [f"_{half_life:g}" for half_life in half_lives] for family in _SMOOTHED}
        )
        families = {family: [family + suffix for suffix in suffixes[family]] for family in FAMILIES}
        self.signals = ["", *(signal for members in families.values() for signal in members)]
        known = {signal: [signal] for signal in self.signals[1:]} | families
        columns: dict[tuple[str, ...], str] = {}
        for name in wanted:
            factors = [factor.strip() for factor in name.split("*")]
            if len(factors) > 2 or not all(factor in known for factor in factors):
                raise ValueError(f"there is no feature {name!r}. Use {', '.join(FAMILIES)}, or a product a*b of two")
            for pair in product(*(known[factor] for factor in factors)):
                columns.setdefault(tuple(sorted(pair)), "*".join(pair))
        if not 1 <= len(columns) <= MAX_FEATURES:
            raise ValueError(f"`features` must give 1 to {MAX_FEATURES} columns, not {len(columns)}")
        self.names = tuple(columns.values())
        self.factors: Ints2 = np.array([[self.signals.index(s) for s in (*pair, "")[:2]] for pair in columns])
        self.lag_groups = tuple(
            tuple(map(self.names.index, families[family]))
            for family in _LAGGED
            if lags > 1 and set(families[family]) <= set(self.names)
        )
        self.lags = lags
        self.rates: Floats = np.array([1 - 0.5 ** (1 / half_life) for half_life in half_lives])


class Features:
    def __init__(self, table: Table, name: str, chosen: FeatureSet) -> None:
        self._chosen = chosen
        self._calendar = bool(((chosen.factors >= _DAY_SINE) & (chosen.factors < _FIRST_LAG)).any())
        self._state = table.declare(
            name, FeatureState, signals=(len(chosen.signals),), price_variance=(len(chosen.rates),)
        )

    def run(self, samples: Samples) -> Floats2:
        """A line of features for each sample. One that isn't trusted gets the key's previous line."""
        chosen = self._chosen
        x = np.empty((len(samples), len(chosen.names)))
        _compute(self._state.arrays, samples, chosen.lags, chosen.rates, self._calendar, chosen.factors, x)
        return x


@helper
def _read_book(key: Any, sample: Any, signals: Floats) -> float:
    """Sets spread and imbalance. Returns the order flow of Cont, Kukanov and Stoikov (2014), as a share of depth."""
    bid, ask, bid_size, ask_size = sample["bid"], sample["ask"], sample["bid_size"], sample["ask_size"]
    if math.isnan(bid + ask):
        return 0.0
    signals[_SPREAD] = spread = 2 * (ask - bid) / (ask + bid)
    key["quotes"] += 1
    key["mean_spread"] += (spread - key["mean_spread"]) / min(key["quotes"], _SCALE_MEMORY)
    signals[_RELATIVE_SPREAD] = (spread - key["mean_spread"]) / (spread + key["mean_spread"]) if spread > 0 else 0.0
    depth = bid_size + ask_size
    if not 0 < depth < math.inf:
        signals[_IMBALANCE] = signals[_DEPLETION] = 0.0
        return 0.0
    signals[_IMBALANCE] = (bid_size - ask_size) / depth
    signals[_DEPLETION] = signals[_IMBALANCE] ** 9  # Near zero until one side of the book is almost empty.
    flow = 0.0
    if key["bid"] > 0 and sample["gap_us"] == 0:
        flow += bid_size * (bid >= key["bid"]) - key["bid_size"] * (bid <= key["bid"])
        flow -= ask_size * (ask <= key["ask"]) - key["ask_size"] * (ask >= key["ask"])
        flow /= depth + key["bid_size"] + key["ask_size"]
    key["bid"], key["ask"], key["bid_size"], key["ask_size"] = bid, ask, bid_size, ask_size
    return flow


@helper
def _read_trade(key: Any, bought: float) -> float:
    """Signed size, squashed into (-1, 1) by the usual size."""
    if not 0 < abs(bought) < math.inf:
        return 0.0
    key["trades"] += 1
    key["mean_size"] += (abs(bought) - key["mean_size"]) / min(key["trades"], _SCALE_MEMORY)
    return float(bought / (abs(bought) + key["mean_size"]))


@helper
def _read_calendar(ts_us: int, signals: Floats) -> None:
    angle = 2 * math.pi * (ts_us % DAY_US) / DAY_US
    signals[_DAY_SINE], signals[_DAY_COSINE] = math.sin(angle), math.cos(angle)
    for day in range(7):
        signals[_MONDAY + day] = day == (ts_us // DAY_US + 3) % 7  # The epoch was a Thursday.


@helper
def _push_return(key: Any, step: float, lags: int, signals: Floats) -> None:
    normalized = step / math.sqrt(key["variance"]) if key["variance"] > 0 else 0.0
    for lag in range(_FIRST_LAG + 2 * lags - 1, _FIRST_LAG, -1):
        signals[lag] = signals[lag - 1]
    signals[_FIRST_LAG] = step
    signals[_FIRST_LAG + lags] = min(max(normalized, -_LARGEST_NORMALIZED), _LARGEST_NORMALIZED)
    key["steps"] += 1
    key["variance"] += (step * step - key["variance"]) / min(key["steps"], _SCALE_MEMORY)


@helper
def _smooth(signals: Floats, place: int, rate: float, value: float) -> None:
    mean = signals[place] + rate * (value - signals[place])
    signals[place] = mean if abs(mean) > 1e-100 else 0.0  # Subnormal numbers are slow.


@kernel
def _compute(
    state: FeatureState, samples: Samples, lags: int, rates: Floats, calendar: bool, factors: Ints2, x: Floats2
) -> None:
    speeds = len(rates)
    for line in range(len(samples)):
        fetch(state, samples[min(line + AHEAD, len(samples) - 1)]["row"])
        sample = samples[line]
        row = sample["row"]
        key, signals = state.key[row], state.signals[row]
        if sample["role"] == TRUSTED:
            signals[_ONE] = 1.0
            if calendar:
                _read_calendar(sample["ts_us"], signals)
            flow, trade, step = _read_book(key, sample, signals), _read_trade(key, sample["bought"]), sample["step"]
            if not math.isnan(step):
                _push_return(key, step, lags, signals)
                for speed in range(speeds):
                    rate, first = rates[speed], _FIRST_LAG + 2 * lags + speed
                    _smooth(signals, first + _TREND * speeds, rate, step)
                    _smooth(signals, first + _SIGN_TREND * speeds, rate, np.sign(step))
                    _smooth(signals, first + _ORDER_FLOW * speeds, rate, flow)
                    _smooth(signals, first + _TRADE_FLOW * speeds, rate, trade)
                    _smooth(signals, first + _ACTIVITY * speeds, rate, 1.0 * (step != 0))
                    above = first + _PRICE_TO_AVERAGE * speeds
                    signals[above] += step
                    _smooth(state.price_variance[row], speed, rate, (1 - rate) * signals[above] ** 2)
                    _smooth(signals, above, rate, 0.0)
                    width = 2 * math.sqrt(state.price_variance[row, speed])
                    signals[first + _BOLLINGER * speeds] = signals[above] / width if width > 0 else 0.0
        for column in range(len(factors)):
            x[line, column] = signals[factors[column, 0]] * signals[factors[column, 1]]
