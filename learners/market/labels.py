"""Turns samples into predict and learn operations: each label is learned once its horizon has passed."""

import math
from typing import NamedTuple

import numpy as np

from learners.jit import helper, kernel
from learners.market.samples import CLOCK, DAY_US, HELD, TRUSTED, Samples
from learners.ops import NO_SLOT, Ops
from learners.prefetch import AHEAD, fetch
from state.arrays import Floats, Floats2, Ints, Ints2
from state.table import Table


class Horizon(NamedTuple):
    """So many samples, or so much time. The other field is 0."""

    ticks: int
    us: int


class LabelState(NamedTuple):
    # A ring of the predictions that await a label, from number `settled` to number `kept`.
    due: Ints2
    """A count of samples, or a time."""
    start_level: Floats2
    kept: Ints
    settled: Ints
    learned: Ints
    samples: Ints
    level: Floats
    ts_us: Ints


class Schedule(NamedTuple):
    ops: Ops
    slot: Ints
    """Where what was served is kept until its label comes."""
    sample: Ints
    """The sample that each operation answers, or that brought its label."""
    step: Floats
    """The sample's step, on the predictions."""
    learned: Ints
    """How many labels the key has learned, this one included."""


class Labels:
    """Holds at most `max_pending` predictions a key. Where a horizon spans more, evenly spaced ones get a label."""

    def __init__(self, table: Table, name: str, horizon: Horizon, max_pending: int) -> None:
        self._table, self._horizon = table, horizon
        self._stride = math.ceil(horizon.ticks / max_pending)
        self.slots = math.ceil(horizon.ticks / self._stride) if horizon.ticks else max_pending
        self._state = table.declare(name, LabelState, due=(self.slots,), start_level=(self.slots,))

    def run(self, samples: Samples) -> Schedule:
        most = 2 * len(samples) + self.slots * min(len(samples), len(self._table))
        learn = np.empty(most, np.bool_)
        row, ts_us, slot, sample, learned = np.empty((5, most), np.int64)
        weight, label, step = np.empty((3, most))
        ops = Ops(learn, row, weight, label, ts_us)
        n = _schedule(self._state.arrays, *self._horizon, self._stride, samples, ops, slot, sample, step, learned)
        ops = Ops(learn[:n], row[:n], weight[:n], label[:n], ts_us[:n])
        return Schedule(ops, slot[:n], sample[:n], step[:n], learned[:n])

    def waiting(self, rows: Ints) -> Ints:
        state = self._state.arrays
        return state.kept[rows] - state.settled[rows]


@helper
def _has_room(state: LabelState, row: int, horizon_us: int) -> bool:
    """Half the ring is free to all, and the other half is rationed over the horizon, so it can't run out."""
    slots = state.due.shape[1]
    waiting = state.kept[row] - state.settled[row]
    since_last = state.ts_us[row] + horizon_us - state.due[row, (state.kept[row] - 1) % slots]
    return bool(waiting < slots // 2 or (waiting < slots and since_last >= horizon_us / (slots // 2)))


@kernel
def _schedule(
    state: LabelState,
    horizon_ticks: int,
    horizon_us: int,
    stride: int,
    samples: Samples,
    ops: Ops,
    slots: Ints,
    sources: Ints,
    steps: Floats,
    learned: Ints,
) -> int:
    ring, op = state.due.shape[1], 0
    for place in range(len(samples)):
        fetch(state, samples[min(place + AHEAD, len(samples) - 1)]["row"])
        sample = samples[place]
        row, role = sample["row"], sample["role"]
        if role != HELD:
            long_gap = sample["gap_us"] > horizon_us if horizon_us else sample["gap_steps"] > horizon_ticks
            if long_gap and role == CLOCK:
                continue
            if long_gap:
                state.settled[row] = state.kept[row]
            now = sample["ts_us"] if horizon_us else state.samples[row] + (role == TRUSTED)
            while state.settled[row] < state.kept[row]:
                slot = state.settled[row] % ring
                if state.due[row, slot] > now:
                    break
                empty = state.due[row, slot] - horizon_us >= state.ts_us[row]
                on_time = role == TRUSTED and state.due[row, slot] == now
                # A day without a tick is a day without a market, not one on which the price stood still.
                if horizon_us and empty and not on_time and now - state.ts_us[row] >= DAY_US:
                    state.settled[row] += 1
                    continue
                # The price at the due time is the last one at or before it.
                level = sample["level"] if state.due[row, slot] == now else state.level[row]
                ops.learn[op], ops.row[op], ops.weight[op], ops.ts_us[op] = True, row, 1.0, sample["ts_us"]
                ops.label[op] = level - state.start_level[row, slot]
                state.settled[row] += 1
                state.learned[row] += 1
                slots[op], sources[op], steps[op], learned[op] = slot, place, math.nan, state.learned[row]
                op += 1
        if role == CLOCK:
            continue

        slot = NO_SLOT
        if role == TRUSTED:
            state.samples[row] += 1
            state.level[row], state.ts_us[row] = sample["level"], sample["ts_us"]
            if _has_room(state, row, horizon_us) if horizon_us else state.samples[row] % stride == 0:
                slot = state.kept[row] % ring
                state.due[row, slot] = now + horizon_us + horizon_ticks
                state.start_level[row, slot] = sample["level"]
                state.kept[row] += 1
        # A held sample's own time may be wrong, so the models see the last trusted one.
        ops.learn[op], ops.row[op], ops.weight[op], ops.ts_us[op] = False, row, 1.0, state.ts_us[row]
        ops.label[op] = math.nan
        slots[op], sources[op], steps[op], learned[op] = slot, place, sample["step"], state.learned[row]
        op += 1
    return op
