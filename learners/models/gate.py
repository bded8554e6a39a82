"""Gated experts (Weigend, Mangeas and Srivastava, 1995): the features say which member to trust, and how far.

Each expert is a member, with a linear correction and a variance of its own. A label is shared among the experts by how
well each explains it. They learn from their shares, and the gate learns to foresee the shares.
"""

import math
from typing import NamedTuple

import numpy as np

from learners.jit import helper, kernel
from learners.limits import LARGEST, teaches
from learners.models.head import dot
from learners.models.scaling import SCALE, deviation_of, observe, observe_all, standardise_all
from learners.ops import Ops
from state.arrays import Floats, Floats2, Floats3
from state.table import Table

_GATE_RATE = 0.05
_CORRECTION_RATE = 0.02
_VARIANCE_MEMORY = 300.0
_LEAST_VARIANCE = 1e-8
_LEAST_SHARE = 1e-3
_WILD = 30.0


class State(NamedTuple):
    """Corrections and variances are in standard deviations of the label. Coefficient 0 is the intercept."""

    feature_scales: Floats3
    label_scale: Floats2
    weight_scale: Floats2
    gate: Floats3
    correction: Floats3
    variance: Floats2
    evidence: Floats2


class Scratch(NamedTuple):
    inputs: Floats
    trust: Floats
    means: Floats
    shares: Floats


class Gate:
    def __init__(self, table: Table, name: str, members: int, features: int, width: int) -> None:
        linear, each = (members, 1 + features), (members,)
        scales = {"feature_scales": (features, SCALE), "label_scale": (SCALE,), "weight_scale": (SCALE,)}
        self._state = table.declare(name, State, **scales, gate=linear, correction=linear, variance=each, evidence=each)
        self._scratch = Scratch(np.ones(1 + features), np.zeros(members), np.zeros(members), np.zeros(members))
        self._width = width
        self.spread: Floats = np.zeros(0)
        """The standard deviation of each prediction of the last call."""

    def run(self, ops: Ops, x: Floats2, served: Floats2) -> Floats2:
        out, self.spread = np.zeros((len(x), self._width)), np.full(len(x), np.nan)
        _run_gate(ops, x, served, self._state.arrays, self._scratch, out, self.spread)
        return out

    def weights(self, row: int) -> Floats:
        """The gate's trust where every feature is at its mean."""
        intercepts = self._state.arrays.gate[row, :, 0]
        trust: Floats = np.exp(intercepts - intercepts.max())
        return trust / float(trust.sum())


@kernel
def _run_gate(
    ops: Ops, x: Floats2, served: Floats2, state: State, scratch: Scratch, out: Floats2, spread: Floats
) -> None:
    width = out.shape[1]
    for op in range(len(ops.row)):
        row, label = ops.row[op], ops.label[op]
        if ops.learn[op]:
            if not teaches(label, ops.weight[op]) or (width > 1 and not 0 <= label < width):
                continue
            observe_all(state.feature_scales[row], x[op])
            observe(state.label_scale[row], label)
            observe(state.weight_scale[row], ops.weight[op])
        standardise_all(state.feature_scales[row], x[op], scratch.inputs[1:])
        unit = deviation_of(state.label_scale[row])
        for member in range(len(scratch.trust)):
            scratch.trust[member] = dot(state.gate[row, member], scratch.inputs)
            answer = served[op, member] if abs(served[op, member]) < LARGEST else 0.0
            scratch.means[member] = answer + unit * dot(state.correction[row, member], scratch.inputs)
        _softmax(scratch.trust)
        if ops.learn[op]:
            _learn(state, scratch, row, served[op], width, label, unit, ops.weight[op])
            continue
        for member in range(len(scratch.trust)):
            for place in range(width):
                answer = scratch.means[member] if width == 1 else served[op, member * width + place]
                out[op, place] += scratch.trust[member] * answer
        if width == 1 and unit > 0:
            variance = 0.0
            for member in range(len(scratch.trust)):
                apart = scratch.means[member] - out[op, 0]
                variance += scratch.trust[member] * (unit * unit * _variance(state, row, member) + apart * apart)
            spread[op] = math.sqrt(variance)


@helper
def _learn(
    state: State, scratch: Scratch, row: int, served: Floats, width: int, label: float, unit: float, weight: float
) -> None:
    if unit == 0:
        return
    inputs, shares, errors = scratch.inputs, scratch.shares, scratch.means
    weight = min(weight / state.weight_scale[row, 1], 5.0)
    for member in range(len(shares)):
        errors[member] = min(max((label - scratch.means[member]) / unit, -_WILD), _WILD)
        variance = _variance(state, row, member)
        fit = -0.5 * (errors[member] ** 2 / variance + math.log(variance))
        if width > 1:
            fit = math.log(served[member * width + int(label)] + _LEAST_SHARE)
        shares[member] = fit + math.log(scratch.trust[member] + _LEAST_SHARE)
    _softmax(shares)
    size = dot(inputs, inputs)
    for member in range(len(shares)):
        share, variance = weight * shares[member], _variance(state, row, member)
        pull = _GATE_RATE * weight * (shares[member] - scratch.trust[member])
        for place in range(len(inputs)):
            state.gate[row, member, place] += pull * inputs[place]
            if width == 1:
                state.correction[row, member, place] += _CORRECTION_RATE * share * errors[member] * inputs[place] / size
        state.evidence[row, member] = min(state.evidence[row, member] + share, _VARIANCE_MEMORY)
        variance += share / (state.evidence[row, member] + 5) * (errors[member] ** 2 - variance)
        state.variance[row, member] = max(variance, _LEAST_VARIANCE)


@helper
def _variance(state: State, row: int, member: int) -> float:
    """They start unequal, so that equal members part ways."""
    return float(state.variance[row, member] if state.variance[row, member] > 0 else 1 / (1 + 3 * member))


@helper
def _softmax(values: Floats) -> None:
    largest, total = values[0], 0.0
    for value in values:
        largest = max(largest, value)
    for place in range(len(values)):
        values[place] = math.exp(values[place] - largest)
        total += values[place]
    for place in range(len(values)):
        values[place] /= total
