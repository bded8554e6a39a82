"""An online blend: the convex mix of the members with the least recent squared error.

A fitted mix flatters members that only follow noise. So where the zero forecast is a member, each other one hands it
a share of its weight that falls with the evidence of its skill.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.decay import Decay
from learners.jit import helper, kernel
from learners.limits import LARGEST, teaches
from learners.ops import Ops
from learners.prefetch import look_ahead
from learners.shortcut import Shortcut
from state.arrays import ArrayType, Floats, Floats2, Floats3
from state.table import Table

_HALF_LIFE = 1000  # In labels that don't overlap.
_EVIDENCE = 2.5  # The squared t statistic below which a member counts as noise.
_WILD = 20.0  # Predictions are capped at this many times the labels' root mean square.
_REFIT_EVERY = 16
_NO_MEMBER = 1 << 40

_TALLY = np.dtype([("weight", np.float64), ("squared_labels", np.float64), ("labels", np.int64)])


class State(NamedTuple):
    tally: Annotated[NDArray[np.void], ArrayType(_TALLY, 1)]
    errors: Floats3
    """Weighted sums of products of the members' errors."""
    agreement: Floats2
    """Weighted sums of prediction times label."""
    agreement_variance: Floats2
    fitted: Floats2
    """The least-squares mix, from which the next fit starts."""
    weights: Floats2


class Rule(NamedTuple):
    kept: float
    threshold: float
    zero: int
    first_weights: Floats


class Blend:
    def __init__(self, table: Table, name: str, members: int, zero: int | None, overlap: float, width: int = 1) -> None:
        """`zero` is the zero forecast's place among the members. With a `width`, answers are probabilities."""
        line = (members,)
        self._state = table.declare(
            name, State, errors=(members, members), agreement=line, agreement_variance=line, fitted=line, weights=line
        )
        self._rule = Rule(
            Decay.of(_HALF_LIFE * overlap).per_event,
            float(_EVIDENCE * overlap),
            _NO_MEMBER if zero is None else zero,
            np.full(members, 1 / members) if zero is None else np.eye(members)[zero],
        )
        self._run = Shortcut(_run_blend)
        self._errors, self._width = np.zeros(members), width

    def run(self, ops: Ops, x: Floats2, served: Floats2) -> Floats2:
        out = np.zeros((len(x), self._width))
        self._run(ops, served, self._state.arrays, self._rule, self._errors, out)
        return out

    def weights(self, row: int) -> Floats:
        state = self._state.arrays
        return np.array(state.weights[row] if state.tally[row]["labels"] else self._rule.first_weights)


@kernel
def _run_blend(ops: Ops, served: Floats2, state: State, rule: Rule, errors: Floats, out: Floats2) -> None:
    width = out.shape[1]
    for op in range(len(ops.row)):
        look_ahead(state, ops.row, op)
        row = ops.row[op]
        tally = state.tally[row]
        if not ops.learn[op]:
            weights = state.weights[row] if tally.labels else rule.first_weights
            cap = _WILD * math.sqrt(tally.squared_labels / tally.weight) if tally.labels else LARGEST
            for place in range(width):
                total = 0.0
                for member in range(len(weights)):
                    total += weights[member] * _capped(served[op, member * width + place], cap if width == 1 else 1.0)
                out[op, place] = total
        elif teaches(ops.label[op], ops.weight[op]):
            if width == 1:
                _score(state, rule, errors, row, served[op], ops.label[op], ops.weight[op])
            else:
                _score_classes(state, rule, errors, row, served[op], ops.label[op], ops.weight[op])
            if tally.labels < _REFIT_EVERY * _REFIT_EVERY or tally.labels % _REFIT_EVERY == 0:
                _refit(state.errors[row], state.fitted[row], tally.labels == 1)
                _discount(state, rule, row)


@helper
def _capped(prediction: float, cap: float) -> float:
    return 0.0 if math.isnan(prediction) else min(max(prediction, -cap), cap)


@helper
def _score(state: State, rule: Rule, errors: Floats, row: int, served: Floats, label: float, weight: float) -> None:
    tally, kept = state.tally[row], rule.kept
    tally.labels += 1
    tally.weight = kept * tally.weight + weight
    tally.squared_labels = kept * tally.squared_labels + weight * label * label
    cap = _WILD * math.sqrt(tally.squared_labels / tally.weight)
    for i in range(len(errors)):
        prediction = _capped(served[i], cap)
        errors[i] = label - prediction
        agreement = weight * prediction * label
        state.agreement[row, i] = kept * state.agreement[row, i] + agreement
        state.agreement_variance[row, i] = kept * kept * state.agreement_variance[row, i] + agreement * agreement
        for j in range(i + 1):
            state.errors[row, i, j] = kept * state.errors[row, i, j] + weight * errors[i] * errors[j]


@helper
def _score_classes(
    state: State, rule: Rule, errors: Floats, row: int, served: Floats, label: float, weight: float
) -> None:
    """The squared error is Brier's score: that of each class's probability, summed."""
    tally, width = state.tally[row], len(served) // len(errors)
    tally.labels += 1
    tally.weight = rule.kept * tally.weight + weight
    for place in range(width):
        for i in range(len(errors)):
            errors[i] = (label == place) - _capped(served[i * width + place], 1.0)
            for j in range(i + 1):
                kept = 1.0 if place else rule.kept
                state.errors[row, i, j] = kept * state.errors[row, i, j] + weight * errors[i] * errors[j]


@helper
def _refit(errors: Floats2, mix: Floats, first: bool) -> None:
    """One sweep of exact line searches, each of which moves weight between two members."""
    members = len(mix)
    if first:
        for i in range(members):
            mix[i] = 1 / members
    for i in range(members):
        for j in range(i):
            curvature = errors[i, i] + errors[j, j] - 2 * errors[i, j]
            if curvature > 1e-12 * (errors[i, i] + errors[j, j]):
                slope = 0.0
                for k in range(members):
                    slope += mix[k] * (errors[max(i, k), min(i, k)] - errors[max(j, k), min(j, k)])
                moved = min(max(slope / curvature, -mix[j]), mix[i])
                mix[i] -= moved
                mix[j] += moved


@helper
def _discount(state: State, rule: Rule, row: int) -> None:
    fitted, weights = state.fitted[row], state.weights[row]
    for i in range(len(weights)):
        weights[i] = fitted[i]
    if rule.zero == _NO_MEMBER:
        return
    for i in range(len(weights)):
        if i != rule.zero:
            evidence = max(state.agreement[row, i], 0.0) ** 2
            chance = rule.threshold * state.agreement_variance[row, i]
            doubted = weights[i] * ((chance / evidence) ** 2 if evidence > chance else 1.0)
            weights[i] -= doubted
            weights[rule.zero] += doubted
