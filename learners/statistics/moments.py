"""Exponentially weighted moments of a pair of series, by West's update (1979).

Sums are divided by the weight really seen, so no starting value biases them, and second moments carry Bessel's
correction for unequal weights.
"""

import math
from enum import IntEnum
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.decay import Decay, retention
from learners.jit import helper, kernel
from learners.limits import LARGEST, teaches
from learners.ops import Ops
from learners.shortcut import OneKernel, Shortcut
from state.arrays import ArrayType, Floats, Floats2
from state.table import Table

MAX_LAG = 100_000


class Measure(IntEnum):
    """The columns of the output. The first three are of the label, the others of the label and its partner."""

    SUM = 0
    MEAN = 1
    VARIANCE = 2
    COVARIANCE = 3
    CORRELATION = 4


_SUMS = np.dtype(
    [
        *((name, np.float64) for name in ("weight", "pair_weight", "mean", "partner_mean")),
        *((name, np.float64) for name in ("squares", "partner_squares", "products")),
        *((name, np.int64) for name in ("last_us", "count")),
    ]
)


class State(NamedTuple):
    sums: Annotated[NDArray[np.void], ArrayType(_SUMS, 1)]
    """`pair_weight` is the squared sum of the weights less the sum of their squares, kept free of cancellation."""
    recent: Floats2


class Moments(OneKernel):
    """A label's partner is the label `lag` events before it; with no lag, the first column of `x`, if there is one.

    A prediction gives each `Measure` as it stood after the row's last label, or NaN where it isn't defined yet.
    """

    outputs = len(Measure)

    def __init__(self, table: Table, name: str, decay: Decay, lag: int = 0) -> None:
        if not 0 <= lag <= MAX_LAG:
            raise ValueError(f"`lag` must be between 0 and {MAX_LAG}, not {lag}")
        self._state = table.declare(name, State, recent=(lag,))
        self._decay = decay
        self._run = Shortcut(_run_moments)

    def _arguments(self) -> tuple[Any, ...]:
        return self._state.arrays, self._decay


@kernel
def _run_moments(ops: Ops, x: Floats2, state: State, decay: Decay, out: Floats2) -> None:
    lag = state.recent.shape[1]
    for op in range(len(ops.row)):
        row, label = ops.row[op], ops.label[op]
        partner = x[op, 0] if x.shape[1] and not lag else label
        if not ops.learn[op]:
            _report(state, row, out[op])
        elif teaches(label, ops.weight[op]) and abs(partner) < LARGEST:
            sums = state.sums[row]
            if lag:
                partner = state.recent[row, sums.count % lag]
                state.recent[row, sums.count % lag] = label
            if sums.count >= lag:
                _add(state, decay, row, label, partner, ops.weight[op], ops.ts_us[op])
            sums.count += 1


@helper
def _add(state: State, decay: Decay, row: int, label: float, partner: float, weight: float, ts_us: int) -> None:
    sums = state.sums[row]
    if sums.weight == 0:
        sums.last_us = ts_us
    kept = retention(decay, ts_us - sums.last_us)
    sums.last_us = max(sums.last_us, ts_us)
    past = kept * sums.weight
    sums.weight = past + weight
    sums.pair_weight = kept * kept * sums.pair_weight + 2 * past * weight
    share = weight / sums.weight
    deviation, partner_deviation = label - sums.mean, partner - sums.partner_mean
    sums.mean += share * deviation
    sums.partner_mean += share * partner_deviation
    sums.squares = kept * sums.squares + past * share * deviation * deviation
    sums.partner_squares = kept * sums.partner_squares + past * share * partner_deviation * partner_deviation
    sums.products = kept * sums.products + past * share * deviation * partner_deviation


@helper
def _report(state: State, row: int, out: Floats) -> None:
    sums = state.sums[row]
    correction = sums.weight / sums.pair_weight if sums.pair_weight > 1e-290 else math.nan
    spread = math.sqrt(sums.squares) * math.sqrt(sums.partner_squares)
    out[Measure.SUM.value] = sums.mean * sums.weight
    out[Measure.MEAN.value] = sums.mean if sums.weight > 0 else math.nan
    out[Measure.VARIANCE.value] = sums.squares * correction
    out[Measure.COVARIANCE.value] = sums.products * correction
    out[Measure.CORRELATION.value] = min(max(sums.products / spread, -1.0), 1.0) if spread > 0 else math.nan
