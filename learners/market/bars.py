"""Samples each key's trusted ticks into bars of a fixed length, aligned to the epoch. An empty bar is skipped."""

import math
from typing import Any, NamedTuple

import numpy as np

from learners.jit import helper, kernel
from learners.market.samples import CLEAN, CLOCK, ENDLESS_US, HELD, SAMPLE, Samples
from state.arrays import Bools, Floats, Ints
from state.table import Table


class BarState(NamedTuple):
    bar: Samples
    """The latest bar as it stands, dated at its end."""
    is_open: Bools
    closed: Ints
    closing_level: Floats


class Bars:
    def __init__(self, table: Table, name: str, bar_us: int) -> None:
        self._state = table.declare(name, BarState)
        self._bar_us = bar_us

    def run(self, samples: Samples) -> Samples:
        """The bars that these samples close. Each one's `tick` is the tick that closed it."""
        bars = np.empty(len(samples), SAMPLE)
        return bars[: _sample(self._state.arrays, self._bar_us, samples, bars)]


@helper
def _close(state: BarState, row: int, tick: int, bars: Samples, place: int) -> None:
    bars[place] = state.bar[row]
    bar = bars[place]
    bar["row"], bar["tick"], bar["serial"] = row, tick, state.closed[row]
    bar["step"] = math.nan if bar["gap_us"] else bar["level"] - state.closing_level[row]
    bar["after_gap"] = bar["gap_us"] > 0 and state.closed[row] > 0
    state.closed[row] += 1
    state.closing_level[row], state.is_open[row] = bar["level"], False


@helper
def _add(bar: Any, sample: Any, bar_us: int) -> None:
    bar["level"] = sample["level"]
    bar["bought"] += sample["bought"]
    bar["verdict"] = max(bar["verdict"], sample["verdict"])
    if sample["gap_us"] > max(bar_us, bar["gap_us"]):
        bar["gap_us"], bar["gap_steps"] = sample["gap_us"], sample["gap_us"] / bar_us
    if not math.isnan(sample["bid"] + sample["ask"]):
        bar["bid"], bar["bid_size"] = sample["bid"], sample["bid_size"]
        bar["ask"], bar["ask_size"] = sample["ask"], sample["ask_size"]


@kernel
def _sample(state: BarState, bar_us: int, samples: Samples, bars: Samples) -> int:
    count = 0
    for place in range(len(samples)):
        sample = samples[place]
        if sample["role"] == HELD:
            continue
        row = sample["row"]
        bar = state.bar[row]
        if sample["gap_us"] == ENDLESS_US and sample["role"] != CLOCK:
            state.is_open[row], bar["ts_us"] = False, -ENDLESS_US  # It was opened by a tick with a wrong date.
        if state.is_open[row] and sample["ts_us"] >= bar["ts_us"]:
            _close(state, row, sample["tick"], bars, count)
            count += 1
        if sample["role"] == CLOCK:
            continue
        if not state.is_open[row]:
            # A tick whose own bar was closed by the clock joins the next one.
            bar["ts_us"] = max(sample["ts_us"] // bar_us * bar_us, bar["ts_us"]) + bar_us
            bar["verdict"], bar["gap_us"], bar["gap_steps"], bar["bought"] = CLEAN, 0, 0.0, 0.0
            bar["bid"] = bar["ask"] = bar["bid_size"] = bar["ask_size"] = math.nan
            state.is_open[row] = True
        _add(bar, sample, bar_us)
    return count
