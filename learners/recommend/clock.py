"""Each scope's time, which only moves forward however wrong an event's date is, and its count of events."""

from typing import NamedTuple

import numpy as np

from learners.jit import kernel
from learners.recommend.catalog import REQUEST
from state.arrays import Bools, Ints
from state.table import ABSENT, Table

JUMP_US = 3600 * 10**6
JUMPS_TO_BELIEVE = 3
"""This many events in a row, each over an hour ahead, move the clock to the earliest of them."""
_FAR_BEHIND_US = 24 * JUMP_US
_STRAGGLERS_TO_BELIEVE = 1000


class State(NamedTuple):
    events: Ints
    event_us: Ints
    model_us: Ints
    """Equal to `event_us`, until that has to go back."""
    jumps: Ints
    jump_us: Ints
    stragglers: Ints


class Times(NamedTuple):
    ts_us: Ints
    serial: Ints
    """How many events the scope has learned, this one included."""
    new_period: Bools


class ScopeClock:
    def __init__(self, scopes: Table, period_us: int) -> None:
        self._state, self._period_us = scopes.declare("clock", State), period_us

    def run(self, kind: Ints, scope: Ints, ts_us: Ints) -> Times:
        times = Times(ts_us.copy(), np.zeros(len(kind), np.int64), np.zeros(len(kind), np.bool_))
        _run_clock(self._state.arrays, kind, scope, self._period_us, times)
        return times

    def now_us(self, scope: int) -> int:
        return int(self._state.arrays.model_us[scope])


@kernel
def _run_clock(state: State, kind: Ints, scope: Ints, period_us: int, times: Times) -> None:
    for event in range(len(kind)):
        row, ts_us = scope[event], times.ts_us[event]
        if row == ABSENT:
            continue
        if kind[event] == REQUEST:
            if state.events[row]:
                times.ts_us[event] = state.model_us[row] + max(0, ts_us - state.event_us[row])
            times.serial[event] = state.events[row]
            continue
        if state.events[row] == 0:
            state.event_us[row] = state.model_us[row] = ts_us
        ahead_us = ts_us - state.event_us[row]
        state.stragglers[row] = state.stragglers[row] + 1 if ahead_us < -_FAR_BEHIND_US else 0
        if state.stragglers[row] == _STRAGGLERS_TO_BELIEVE:
            state.event_us[row] = ts_us
        if ahead_us > JUMP_US:
            state.jump_us[row] = min(ts_us, state.jump_us[row]) if state.jumps[row] else ts_us
            state.jumps[row] += 1
            state.jumps[row] %= JUMPS_TO_BELIEVE
            ahead_us = 0 if state.jumps[row] else state.jump_us[row] - state.event_us[row]
        else:
            state.jumps[row] = 0
        period = state.model_us[row] // period_us
        state.event_us[row] += max(0, ahead_us)
        state.model_us[row] += max(0, ahead_us)
        state.events[row] += 1
        times.ts_us[event], times.serial[event] = state.model_us[row], state.events[row]
        times.new_period[event] = state.model_us[row] // period_us > period
