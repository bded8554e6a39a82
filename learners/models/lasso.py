"""Lasso and elastic net: coordinate descent (Friedman, Hastie and Tibshirani 2010) on ridge's weighted sums."""

import math
from typing import Any, NamedTuple

from learners.jit import helper, kernel
from learners.limits import teaches
from learners.models.base import Design, Model
from learners.models.ridge import Ridge, RidgeSettings, Rule, Scratch, State, absorb, correlate, predict
from learners.ops import Ops
from learners.shortcut import Shortcut
from state.arrays import Floats2
from state.table import Table

DEFAULT_HALF_LIFE = 500.0  # Shorter than ridge's: a sparse model has less to estimate, so it can follow drift sooner.
_MOST_SWEEPS = 30  # Each solve starts from the last, so a hard problem is finished by the next ones.
_TOLERANCE = 1e-6


class _SparseSettings(Model, frozen=True, kw_only=True):
    alpha: float | None = None
    half_life: float | str | None = None
    decay: float | None = None
    intercept: bool | None = None
    solve_every: int = 64

    def __post_init__(self) -> None:
        self.sums()
        if self.alpha is not None:
            self._check_ranges({"alpha": (0, 1e12)})

    def sums(self, overlap: float = 1.0) -> RidgeSettings:
        half_life = DEFAULT_HALF_LIFE * overlap if self.half_life is None and self.decay is None else self.half_life
        return RidgeSettings(
            half_life=half_life, decay=self.decay, intercept=self.intercept, solve_every=self.solve_every
        )

    @property
    def timed(self) -> bool:
        return self.sums().timed


class LassoSettings(_SparseSettings, frozen=True, kw_only=True, tag="lasso"):
    def build(self, table: Table, name: str, design: Design) -> "ElasticNet":
        return ElasticNet(table, name, self, design, 1.0)


class ElasticNetSettings(_SparseSettings, frozen=True, kw_only=True, tag="elastic_net"):
    l1_ratio: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_ranges({"l1_ratio": (0, 1)})

    def build(self, table: Table, name: str, design: Design) -> "ElasticNet":
        return ElasticNet(table, name, self, design, self.l1_ratio)


class Penalty(NamedTuple):
    automatic: bool
    alpha: float
    l1_ratio: float
    overlap: float


class ElasticNet(Ridge):
    def __init__(self, table: Table, name: str, settings: _SparseSettings, design: Design, l1_ratio: float) -> None:
        super().__init__(table, name, settings.sums(design.overlap), design)
        alpha = settings.alpha
        self._penalty = Penalty(alpha is None, float(alpha or 0), float(l1_ratio), float(design.overlap))
        self._run = Shortcut(_run_elastic_net)

    def _arguments(self) -> tuple[Any, ...]:
        return self._state.arrays, self._rule, self._penalty, self._scratch


@kernel
def _run_elastic_net(
    ops: Ops, x: Floats2, state: State, rule: Rule, penalty: Penalty, scratch: Scratch, out: Floats2
) -> None:
    for op in range(len(ops.row)):
        row = ops.row[op]
        if not ops.learn[op]:
            out[op, 0] = predict(state.centre[row], state.coefficients[row], x[op])
        elif teaches(ops.label[op], ops.weight[op]):
            events = absorb(state, rule, row, x[op], ops.label[op], ops.weight[op], ops.ts_us[op])
            if events:
                _descend(state, penalty, scratch, row, events)


@helper
def _descend(state: State, penalty: Penalty, scratch: Scratch, row: int, events: float) -> None:
    coefficients = state.coefficients[row]
    system, residual, inverse_scale = scratch
    width = len(coefficients)
    noise = correlate(state.products[row], coefficients, scratch)
    label_scale = math.sqrt(state.products[row, 0, 0])
    noise_bound = min(noise + width / events, 1.0)  # A fit to few events hides their noise.
    # One standard error of a correlation, which is what an unrelated feature typically shows by chance.
    alpha = math.sqrt(noise_bound * penalty.overlap / events) if penalty.automatic else penalty.alpha
    threshold, ridge = alpha * penalty.l1_ratio * label_scale, alpha * (1 - penalty.l1_ratio)
    for i in range(width):
        # From here to the end, coefficients are standardised. A start that explains nothing is dropped.
        coefficients[i] = coefficients[i] / inverse_scale[i] if inverse_scale[i] > 0 and noise < 1 else 0.0
        system[i, i] = 0.0
        for j in range(i):
            system[j, i] = system[i, j]
    for i in range(width):
        for j in range(width):
            residual[j] -= coefficients[i] * system[i, j]
    for _ in range(_MOST_SWEEPS):
        largest = 0.0
        for i in range(width):
            excess = abs(residual[i]) - threshold
            best = math.copysign(excess, residual[i]) / (1 + ridge) if excess > 0 else 0.0
            change, coefficients[i] = best - coefficients[i], best
            if change:
                largest = max(largest, abs(change))
                for j in range(width):
                    residual[j] -= change * system[i, j]
        if largest <= _TOLERANCE * label_scale:
            break
    for i in range(width):
        coefficients[i] *= inverse_scale[i]
    state.tally[row].unsolved = 0
