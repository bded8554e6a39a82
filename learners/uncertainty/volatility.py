"""A variance forecast that learns its own mix of memories.

Squared, downside and absolute returns are averaged at several half-lives, and each average is one estimate of the
variance over the horizon. Their mix is a non-negative regression of squared labels on the estimates that were served.
Dividing both by the served variance makes that regression a scoring step on the loss log v + r²/v.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from learners.ops import NO_SLOT, Ops
from learners.prefetch import look_ahead
from state.arrays import ArrayType, Floats, Floats2, Floats3, Ints
from state.table import Table

MEMORIES = np.array([3.0, 12.0, 60.0, 1000.0])
"""Mean age of each average, in horizons."""
PRIOR_MIX = np.array([[0.04, 0.04, 0.04, 0.12], [0.08, 0.08, 0.04, 0.0], [0.16, 0.2, 0.2, 0.0]]).ravel()
"""Squared, downside and absolute returns, by memory."""
PRIOR_LABELS = 100.0
MIX_MEMORY = 4000.0
"""This and PRIOR_LABELS count labels that don't overlap."""
MIN_STEPS = 5
FLOOR = 0.01
"""The least variance, as a share of the slowest average."""
MAX_SURPRISE = 100.0
"""The most that a squared label counts for, in served variances."""
MAX_QUIET = 200.0
"""Horizons without a move, after which the averages stop fading."""
LARGEST = 1e30

SPEEDS = len(MEMORIES)
ESTIMATES = len(PRIOR_MIX)

_SUMS = np.dtype([(name, np.float64) for name in ("span", "moves", "squared", "downside", "absolute")])
_CLOCK = np.dtype(
    [("last_us", np.int64), ("ticks", np.int64), ("steps", np.int64), ("labels", np.int64)]
    + [(name, np.float64) for name in ("quiet", "recent_steps")]
)


class State(NamedTuple):
    clock: Annotated[NDArray[np.void], ArrayType(_CLOCK, 1)]
    sums: Annotated[NDArray[np.void], ArrayType(_SUMS, 2)]
    gram: Floats3
    moment: Floats2
    tilt: Floats2
    """The mix, less PRIOR_MIX."""
    served: Annotated[NDArray[np.float32], ArrayType(np.float32, 3)]
    """For each slot: the estimates over the served variance, then the served standard deviation, or 0 for none."""


class Volatility:
    """The standard deviation of the return over a horizon, given in ticks or in microseconds (the other is 0)."""

    def __init__(self, table: Table, name: str, slots: int, horizon_ticks: int, horizon_us: int) -> None:
        if min(horizon_ticks, horizon_us) != 0 or max(horizon_ticks, horizon_us) <= 0:
            raise ValueError(f"give one positive horizon, not {horizon_ticks} ticks and {horizon_us} microseconds")
        self._horizon = horizon_ticks, horizon_us
        self._state = table.declare(
            name,
            State,
            sums=(SPEEDS,),
            gram=(ESTIMATES, ESTIMATES),
            moment=(ESTIMATES,),
            tilt=(ESTIMATES,),
            served=(slots, ESTIMATES + 1),
        )
        self._estimates = np.empty(ESTIMATES)

    def run(self, ops: Ops, slot: Ints, step: Floats) -> Floats:
        """A prediction first takes in `step`, the return since the key's previous one, or NaN for none.

        A label is the return over the horizon, and is learned against the prediction that used its slot.
        The result is NaN on a label's line, and until the key has made a few steps and moved.
        """
        volatility = np.empty(len(slot))
        _run_volatility(self._state.arrays, ops, slot, step, *self._horizon, self._estimates, volatility)
        return volatility

    def mix(self, row: int) -> Floats2:
        """The learned weights: a line each for squared, downside and absolute returns, and a column per memory."""
        weights: Floats2 = (PRIOR_MIX + self._state.arrays.tilt[row]).reshape(-1, SPEEDS)
        return weights


@kernel
def _run_volatility(
    state: State, ops: Ops, slot: Ints, step: Floats, ticks: int, horizon_us: int, estimates: Floats, out: Floats
) -> None:
    for op in range(len(out)):
        look_ahead(state, ops.row, op)
        row = ops.row[op]
        out[op] = np.nan
        if ops.learn[op]:
            if slot[op] != NO_SLOT:
                _learn(state, row, slot[op], ops.label[op], ops.weight[op], estimates)
            continue
        clock = state.clock[row]
        now_us = max(ops.ts_us[op], clock["last_us"]) if clock["ticks"] else ops.ts_us[op]
        if abs(step[op]) < LARGEST and (ticks or clock["ticks"]):
            _take_step(state, row, step[op], 1 / ticks if ticks else (now_us - clock["last_us"]) / horizon_us)
        clock["last_us"] = now_us
        clock["ticks"] += 1
        variance = _variance(state, row, estimates)
        if variance > 0:
            out[op] = math.sqrt(variance)
        if slot[op] != NO_SLOT:
            served = state.served[row, slot[op]]
            served[ESTIMATES] = math.sqrt(variance)
            share = 1 / variance if variance > 0 else 0.0
            for each in range(ESTIMATES):
                served[each] = estimates[each] * share if variance > 0 else 0.0


@helper
def _take_step(state: State, row: int, step: float, span: float) -> None:
    """`span` is the step's length in horizons."""
    clock = state.clock[row]
    # However long it took, one step is one observation, and can't age the averages by more.
    age = min(span, 1.0)
    clock["steps"] += 1
    clock["quiet"] = 0.0 if step else clock["quiet"] + age
    if clock["quiet"] > MAX_QUIET:
        return
    clock["recent_steps"] = clock["recent_steps"] * (1 - age / MEMORIES[-1]) + 1
    for speed in range(SPEEDS):
        sums, kept = state.sums[row, speed], 1 - age * (1 / MEMORIES[speed])
        sums["span"] = sums["span"] * kept + span
        sums["moves"] = sums["moves"] * kept + (step != 0)
        sums["squared"] = sums["squared"] * kept + step * step
        # Rises add a trace, so that a series which never falls doesn't fade into slow subnormal numbers.
        sums["downside"] = sums["downside"] * kept + step * step * (1.0 if step < 0 else 1e-9)
        sums["absolute"] = sums["absolute"] * kept + abs(step)


@helper
def _variance(state: State, row: int, estimates: Floats) -> float:
    """Fill in the estimates and return their mix, or 0 while it is unknown."""
    slowest = state.sums[row, SPEEDS - 1]
    if state.clock[row]["steps"] < MIN_STEPS or slowest["squared"] == 0 or slowest["span"] == 0:
        return 0.0
    for speed in range(SPEEDS):
        sums = state.sums[row, speed]
        rate = 1 / sums["span"]
        estimates[speed] = sums["squared"] * rate
        estimates[SPEEDS + speed] = 2 * sums["downside"] * rate
        # Averaged over moves alone, this still estimates the variance where most steps are zero.
        estimates[2 * SPEEDS + speed] = math.pi / 2 * sums["absolute"] ** 2 / sums["moves"] * rate
    variance = 0.0
    for each in range(ESTIMATES):
        variance += (PRIOR_MIX[each] + state.tilt[row, each]) * estimates[each]
    return float(max(variance, FLOOR * estimates[SPEEDS - 1]))


@helper
def _learn(state: State, row: int, slot: int, label: float, weight: float, inputs: Floats) -> None:
    served, clock = state.served[row, slot], state.clock[row]
    if not (served[ESTIMATES] > 0 and weight > 0 and math.isfinite(label)):
        return
    gram, moment, tilt = state.gram[row], state.moment[row], state.tilt[row]
    # Labels that overlap share one label's weight.
    weight *= min(1.0, state.sums[row, SPEEDS - 1]["span"] / clock["recent_steps"])
    kept = max(0.0, 1 - weight / MIX_MEMORY)
    excess = min((label / served[ESTIMATES]) ** 2, MAX_SURPRISE)
    for each in range(ESTIMATES):
        inputs[each] = served[each]
        excess -= PRIOR_MIX[each] * inputs[each]
    for each in range(ESTIMATES):
        weighted = weight * inputs[each]
        moment[each] = moment[each] * kept + weighted * excess
        for other in range(ESTIMATES):
            gram[each, other] = gram[each, other] * kept + weighted * inputs[other]
    # One step of coordinate descent a label keeps up with a solution that moves this slowly.
    turn = clock["labels"] % ESTIMATES
    clock["labels"] += 1
    slope = moment[turn] - PRIOR_LABELS * tilt[turn]
    for other in range(ESTIMATES):
        slope -= gram[turn, other] * tilt[other]
    tilt[turn] = max(-PRIOR_MIX[turn], tilt[turn] + slope / (gram[turn, turn] + PRIOR_LABELS))
