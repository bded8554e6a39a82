"""Exponentially weighted ridge regression.

It keeps weighted sums of products and solves them afresh, so unlike recursive least squares it can't wind up. The
priors act on standardised coefficients, so scale doesn't matter, and in proportion to the unexplained share of the
label's variance, so an exact relation is learned exactly.
"""

import math
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.decay import Decay, retention
from learners.jit import helper, kernel
from learners.limits import LARGEST, teaches
from learners.models.base import Design, Model
from learners.models.cholesky import solve_in_place
from learners.ops import Ops
from learners.prefetch import look_ahead
from learners.shortcut import OneKernel, Shortcut
from state.arrays import ArrayType, Floats, Floats2, Floats3, Ints2
from state.table import Table

DEFAULT_HALF_LIFE = 5000.0
_HELD = 4  # Events are added to the products this many at a time, which saves most of the memory traffic.
_EVENTS_PER_STALE_EVENT = 32
_SIGN_MEMORY = 4  # In multiples of the model's own memory, over which a coefficient hardly can change.
_JITTER = 1e-9  # Keeps the system solvable when features repeat each other.
_VANISHED = 1e-200
_RANGES = {"shrinkage": (0, 1e12), "smoothness": (0, 1e12), "sign_shrinkage": (0, 1e12), "solve_every": (1, 1_000_000)}


class RidgeSettings(Model, frozen=True, kw_only=True, tag="ridge"):
    half_life: float | str | None = None
    decay: float | None = None
    shrinkage: float = 10.0
    smoothness: float = 10.0
    sign_shrinkage: float = 0.5
    intercept: bool | None = None
    solve_every: int = 64

    def __post_init__(self) -> None:
        self.forgetting()
        self._check_ranges(_RANGES)

    def forgetting(self) -> Decay:
        return Decay.of(self.half_life, self.decay, DEFAULT_HALF_LIFE)

    @property
    def timed(self) -> bool:
        return self.forgetting().timed

    def build(self, table: Table, name: str, design: Design) -> "Ridge":
        return Ridge(table, name, self, design)


_TALLY = np.dtype(
    [
        *((name, np.float64) for name in ("weight", "squared_weight", "owed_decay", "sign_decay", "sign_weight")),
        *((name, np.int64) for name in ("last_us", "held", "unsolved")),
    ]
)


class State(NamedTuple):
    """Where an axis has one more place than there are features, the label comes first."""

    tally: Annotated[NDArray[np.void], ArrayType(_TALLY, 1)]
    centre: Floats2
    """Weighted means with an intercept, else zeros. NaN until a feature that began as missing is first seen."""
    products: Floats3
    """Weighted sums of products about the centre, in the lower triangle."""
    held: Floats3
    held_weight: Floats2
    coefficients: Floats2
    signs: Floats2
    """Weighted sums of each coefficient's past signs."""


class Rule(NamedTuple):
    decay: Decay
    shrinkage: float
    smoothness: float
    sign_shrinkage: float
    intercept: bool
    solve_every: int
    overlap: float
    neighbours: Ints2


class Scratch(NamedTuple):
    system: Floats2
    solution: Floats
    inverse_scale: Floats


class Ridge(OneKernel):
    outputs = 1

    def __init__(self, table: Table, name: str, settings: RidgeSettings, design: Design) -> None:
        width = len(design.names)
        neighbours = np.array([sorted(pair) for lags in design.lag_groups for pair in pairwise(lags)], np.int64)
        if not all(0 <= first < second < width for first, second in neighbours):
            raise ValueError(f"lag groups must list distinct columns from 0 to {width - 1}, not {design.lag_groups}")
        self._state = table.declare(
            name,
            State,
            centre=(1 + width,),
            products=(1 + width, 1 + width),
            held=(_HELD, 1 + width),
            held_weight=(_HELD,),
            coefficients=(width,),
            signs=(width,),
        )
        self._rule = Rule(
            settings.forgetting(),
            float(settings.shrinkage * design.overlap),
            float(settings.smoothness * design.overlap),
            float(settings.sign_shrinkage),
            bool(design.intercept if settings.intercept is None else settings.intercept),
            int(settings.solve_every),
            float(design.overlap),
            neighbours.reshape(-1, 2),
        )
        self._run = Shortcut(_run_ridge)
        self._scratch = Scratch(np.zeros((width, width)), np.zeros(width), np.zeros(width))

    def _arguments(self) -> tuple[Any, ...]:
        return self._state.arrays, self._rule, self._scratch

    def coefficients(self, row: int) -> Floats:
        return np.array(self._state.arrays.coefficients[row])


@kernel
def _run_ridge(ops: Ops, x: Floats2, state: State, rule: Rule, scratch: Scratch, out: Floats2) -> None:
    for op in range(len(ops.row)):
        look_ahead(state, ops.row, op)
        row = ops.row[op]
        if not ops.learn[op]:
            out[op, 0] = predict(state.centre[row], state.coefficients[row], x[op])
        elif teaches(ops.label[op], ops.weight[op]):
            events = absorb(state, rule, row, x[op], ops.label[op], ops.weight[op], ops.ts_us[op])
            if events:
                _solve(state, rule, scratch, row, events)


@helper
def absorb(state: State, rule: Rule, row: int, x: Floats, label: float, weight: float, ts_us: int) -> float:
    """Add an event to the sums. Gives their effective number of events when a solve is due, else 0."""
    _hold(state, rule, row, x, label, weight, ts_us)
    tally = state.tally[row]
    events: float = tally.weight * tally.weight / max(tally.squared_weight, _VANISHED)
    due = tally.unsolved >= min(rule.solve_every, max(rule.overlap, events / _EVENTS_PER_STALE_EVENT))
    if due or tally.held == _HELD:
        _add_held(state, row)
    return max(events, 1.0) if due else 0.0


@helper
def predict(centre: Floats, coefficients: Floats, x: Floats) -> float:
    total: float = centre[0]
    for i in range(len(coefficients)):
        total += coefficients[i] * _known(x[i] - centre[1 + i])
    return total


@helper
def _known(deviation: float) -> float:
    return deviation if abs(deviation) < LARGEST else 0.0


@helper
def _hold(state: State, rule: Rule, row: int, x: Floats, label: float, weight: float, ts_us: int) -> None:
    """West's update of weighted means and products, with the products put off until `_add_held`."""
    tally, centre = state.tally[row], state.centre[row]
    if tally.weight == 0:
        tally.last_us = ts_us
        if rule.intercept:
            for i in range(len(x)):
                centre[1 + i] = math.nan
    kept = retention(rule.decay, ts_us - tally.last_us)
    tally.last_us = max(tally.last_us, ts_us)
    past = kept * tally.weight
    tally.weight = past + weight
    tally.squared_weight = kept * kept * tally.squared_weight + weight * weight
    tally.owed_decay *= kept
    tally.sign_decay *= kept
    for earlier in range(_HELD):
        state.held_weight[row, earlier] *= kept

    deviation = state.held[row, tally.held]
    deviation[0] = label - centre[0]
    for i in range(len(x)):
        deviation[1 + i] = _known(x[i] - centre[1 + i])
    if rule.intercept:
        share = weight / tally.weight
        weight *= past / tally.weight
        for i in range(len(centre)):
            moved = centre[i] + share * deviation[i]
            # The mean of a stuck feature stalls a rounding error short of it. That gap must not pass for a signal.
            deviation[i] = 0.0 if moved == centre[i] else deviation[i]
            centre[i] = moved
        for i in range(len(x)):
            if math.isnan(centre[1 + i]) and abs(x[i]) < LARGEST:
                centre[1 + i] = x[i]
    state.held_weight[row, tally.held] = weight
    tally.held += 1
    tally.unsolved += 1


@helper
def _add_held(state: State, row: int) -> None:
    tally, products, held, weight = state.tally[row], state.products[row], state.held[row], state.held_weight[row]
    kept = tally.owed_decay
    for i in range(len(products)):
        a, b = weight[0] * held[0, i], weight[1] * held[1, i]
        c, d = weight[2] * held[2, i], weight[3] * held[3, i]
        for j in range(i + 1):
            products[i, j] = kept * products[i, j] + (
                (a * held[0, j] + b * held[1, j]) + (c * held[2, j] + d * held[3, j])
            )
    for place in range(_HELD):
        weight[place] = 0.0
    tally.held, tally.owed_decay = 0, 1.0


@helper
def correlate(products: Floats2, coefficients: Floats, scratch: Scratch) -> float:
    """Fill `scratch` with the standardised equations, below the diagonal. Gives the share of the label unexplained."""
    system, solution, inverse_scale = scratch
    _forget_vanished(products)
    for i in range(len(coefficients)):
        inverse_scale[i] = 1 / math.sqrt(products[1 + i, 1 + i]) if products[1 + i, 1 + i] > 0 else 0.0
        solution[i] = products[1 + i, 0] * inverse_scale[i]
        for j in range(i):
            system[i, j] = products[1 + i, 1 + j] * inverse_scale[i] * inverse_scale[j]
    return _unexplained_share(products, coefficients)


@helper
def _solve(state: State, rule: Rule, scratch: Scratch, row: int, events: float) -> None:
    tally, products = state.tally[row], state.products[row]
    coefficients, signs = state.coefficients[row], state.signs[row]
    system, solution, inverse_scale = scratch
    width = len(coefficients)
    noise = correlate(products, coefficients, scratch)
    for i in range(width):
        wavering = 1 - (signs[i] / tally.sign_weight) ** 2 if tally.sign_weight > 0 else 0.0
        system[i, i] = 1 + _JITTER + noise * (rule.shrinkage / events + rule.sign_shrinkage * wavering * noise)
    pull = noise * rule.smoothness / events
    for pair in range(len(rule.neighbours)):
        first, second = rule.neighbours[pair, 0], rule.neighbours[pair, 1]
        if inverse_scale[first] > 0 and inverse_scale[second] > 0:
            system[first, first] += pull
            system[second, second] += pull
            system[second, first] -= pull
    solve_in_place(system, solution)

    kept = tally.sign_decay ** (1 / _SIGN_MEMORY)
    tally.sign_weight = kept * tally.sign_weight + tally.unsolved
    for i in range(width):
        coefficients[i] = solution[i] * inverse_scale[i]
        signs[i] = kept * signs[i] + tally.unsolved * np.sign(solution[i])
    tally.unsolved, tally.sign_decay = 0, 1.0


@helper
def _forget_vanished(products: Floats2) -> None:
    """Clear a column that has long been silent, before its sums lose their precision to underflow."""
    for i in range(len(products)):
        if products[i, i] < _VANISHED:
            for j in range(len(products)):
                products[max(i, j), min(i, j)] = 0.0


@helper
def _unexplained_share(products: Floats2, coefficients: Floats) -> float:
    residual = products[0, 0]
    for i in range(len(coefficients)):
        total = 0.5 * coefficients[i] * products[1 + i, 1 + i] - products[1 + i, 0]
        for j in range(i):
            total += coefficients[j] * products[1 + i, 1 + j]
        residual += 2 * coefficients[i] * total
    share: float = residual / products[0, 0]
    return max(share, 0.0) if share < 1 else 1.0
