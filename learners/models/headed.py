"""The learner behind `logistic`, `svm`, `rbf` and `network`: standardise, add hidden units if any, apply the head."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from learners.limits import LARGEST, teaches
from learners.models.base import Design
from learners.models.calibration import CALIBRATION, expected_label, fit_expected_label, fit_sharpness, sharpness
from learners.models.head import PACE, Head, adapt_drift, dot, drift, step
from learners.models.hidden import Layer, Units, activate, connect, train
from learners.models.losses import HINGE, LOG, hinge_loss, insensitive_loss, log_loss, sign_loss, softmax, squared_loss
from learners.models.scaling import (
    COUNT,
    MEAN,
    MOST_DEVIATIONS,
    SCALE,
    VARIANCE,
    deviation_of,
    observe,
    standardise_all,
)
from learners.ops import Ops
from learners.shortcut import OneKernel, Shortcut
from state.arrays import ArrayType, Floats, Floats2, Floats3
from state.table import Table

_WEIGHT_MEMORY = 10_000.0
_NOISE_MEMORY = 200.0
_LEAST_NOISE = 1e-6
_LONGEST_STREAK = 10
_TALLY = np.dtype([("events", np.float64), ("mean_weight", np.float64), ("noise", np.float64), ("seen", np.int64)])


class State(NamedTuple):
    """The head's inputs are a constant, the hidden units and then the features."""

    tally: Annotated[NDArray[np.void], ArrayType(_TALLY, 1)]
    label_scale: Floats2
    scales: Floats3
    streaks: Floats2
    """How many values in a row have been off the scale: the label's, then each feature's."""
    awake: Floats2
    """1 for each feature that has varied."""
    calibration: Floats2
    weights: Floats3
    covariance: Floats3
    trace: Floats3
    pace: Floats2
    slopes: Floats3
    centres: Floats3
    biases: Floats2
    gradient_power: Floats2


class Rule(NamedTuple):
    loss: int
    epsilon: float
    prior: float
    adaptive: bool
    intercept: bool
    classes: int
    overlap: float

    @classmethod
    def of(cls, design: Design, loss: int, shrinkage: float, adaptive: bool, epsilon: float = 0.0) -> "Rule":
        # Overlapping labels repeat each other's errors, which would pass for drift.
        adaptive = bool(adaptive and design.overlap == 1)
        intercept = bool(design.intercept or design.classes)
        return cls(loss, float(epsilon), 1 / shrinkage, adaptive, intercept, int(design.classes), float(design.overlap))


class Scratch(NamedTuple):
    inputs: Floats
    gain: Floats
    scores: Floats
    pull: Floats
    unit_pull: Floats


class Headed(OneKernel):
    def __init__(self, table: Table, name: str, rule: Rule, units: Units) -> None:
        width, count = len(units.draws) - 1, units.draws.shape[1]
        size, scores = 1 + count + width, max(rule.classes, 2) if rule.classes else 1
        self.outputs = max(rule.classes, 1)
        self._state = table.declare(
            name,
            State,
            label_scale=(SCALE,),
            scales=(width, SCALE),
            streaks=(1 + width,),
            awake=(width,),
            calibration=(CALIBRATION,),
            weights=(scores, size),
            covariance=(size, size),
            trace=(scores, size),
            pace=(PACE,),
            slopes=(width, count),
            centres=(width, count if units.gaussian else 0),
            biases=(count,),
            gradient_power=(count,),
        )
        self._rule, self._units = rule, units
        self._scratch = Scratch(*(np.zeros(length) for length in (size, size, scores, scores, count)))
        self._run = Shortcut(_run_headed)

    def _arguments(self) -> tuple[Any, ...]:
        return self._state.arrays, self._rule, self._units, self._scratch


@kernel
def _run_headed(ops: Ops, x: Floats2, state: State, rule: Rule, units: Units, scratch: Scratch, out: Floats2) -> None:
    inputs, hidden = scratch.inputs, len(scratch.unit_pull)
    activity, z = inputs[1 : 1 + hidden], inputs[1 + hidden :]
    inputs[0] = 1.0 if rule.intercept else 0.0
    for op in range(len(ops.row)):
        row, label = ops.row[op], ops.label[op]
        tally = state.tally[row]
        head = Head(state.weights[row], state.covariance[row], state.trace[row], state.pace[row])
        layer = Layer(state.slopes[row], state.centres[row], state.biases[row], state.gradient_power[row])
        if ops.learn[op]:
            if not teaches(label, ops.weight[op]) or (rule.classes and not 0 <= label < rule.classes):
                continue
            _observe(state, rule, row, x[op], label, ops.weight[op])
            _wake(state, rule, units, layer, row)
        standardise_all(state.scales[row], x[op], z)
        if hidden:
            activate(layer, units, z, activity)
        count = max(tally.seen, 2) if rule.classes else 1
        for k in range(count):
            scratch.scores[k] = dot(head.weights[k], inputs)
        if not ops.learn[op]:
            _serve(state, rule, row, scratch.scores, out[op])
            continue

        weight = min(ops.weight[op] / max(tally.mean_weight, 1e-300), _WEIGHT_MEMORY) / rule.overlap
        curvatures = _judge(state, rule, row, scratch, count, label, weight)
        if hidden:
            for unit in range(hidden):
                scratch.unit_pull[unit] = 0.0
                for k in range(count):
                    scratch.unit_pull[unit] += weight * scratch.pull[k] * head.weights[k, 1 + unit]
            train(layer, units, z, activity, scratch.unit_pull, tally.events, state.awake[row])
        drift(head, 1.0 if rule.classes or rule.loss == LOG else max(tally.noise, _LEAST_NOISE))
        if curvatures[1] > 0:
            if rule.adaptive:
                adapt_drift(head, inputs, scratch.pull, count, weight)
            step(head, inputs, scratch.pull, count, weight, curvatures, scratch.gain)


@helper
def _observe(state: State, rule: Rule, row: int, x: Floats, label: float, weight: float) -> None:
    tally = state.tally[row]
    tally.events += 1
    tally.mean_weight += (weight - tally.mean_weight) / min(tally.events, _WEIGHT_MEMORY)
    covariance, streaks = state.covariance[row], state.streaks[row]
    for feature in range(len(x)):
        if _outgrows(state.scales[row, feature], streaks, 1 + feature, x[feature]):
            _doubt(covariance, len(covariance) - len(x) + feature, rule.prior)
    if rule.classes:
        tally.seen = max(tally.seen, int(label) + 1)
    elif _outgrows(state.label_scale[row], streaks, 0, label):
        tally.noise = 1.0
        for place in range(len(covariance)):
            _doubt(covariance, place, rule.prior)


@helper
def _outgrows(scale: Floats, streaks: Floats, place: int, value: float) -> bool:
    """Observe a value. A long streak of wild ones is a new regime, so the scale then starts again from it."""
    if abs(value) < LARGEST:
        wild = (value - scale[MEAN]) ** 2 > MOST_DEVIATIONS**2 * scale[VARIANCE] > 0
        streaks[place] = streaks[place] + 1 if wild else 0.0
    outgrown: bool = streaks[place] >= _LONGEST_STREAK
    if outgrown:
        scale[COUNT], streaks[place] = 1.0, 0.0
    observe(scale, value)
    return outgrown


@helper
def _doubt(covariance: Floats2, place: int, variance: float) -> None:
    if 0 < covariance[place, place] < variance:
        covariance[place, place] = variance


@helper
def _wake(state: State, rule: Rule, units: Units, layer: Layer, row: int) -> None:
    """Give an input its prior when it first varies, so that a feature that never has might as well not exist."""
    covariance, awake, scales, hidden = state.covariance[row], state.awake[row], state.scales[row], len(layer.biases)
    if state.tally[row].events == 1:
        state.tally[row].noise = 1.0
        covariance[0, 0] = 1.0
        for unit in range(hidden):
            covariance[1 + unit, 1 + unit] = rule.prior / math.sqrt(hidden)
    varying, woken = 0, 0
    for feature in range(len(awake)):
        woken += awake[feature] > 0
        varying += awake[feature] > 0 or deviation_of(scales[feature]) > 0
    if varying == woken:
        return
    for feature in range(len(awake)):
        if not awake[feature] and deviation_of(scales[feature]) > 0:
            awake[feature] = 1.0
            covariance[1 + hidden + feature, 1 + hidden + feature] = rule.prior / math.sqrt(varying)
            connect(layer, units, feature, varying)


@helper
def _label_units(scale: Floats, intercept: bool) -> tuple[float, float]:
    """The label that a score of 0 stands for, and how much a score of 1 adds."""
    deviation = deviation_of(scale)
    return (scale[MEAN], deviation) if intercept else (0.0, math.sqrt(deviation**2 + scale[MEAN] ** 2))


@helper
def _serve(state: State, rule: Rule, row: int, scores: Floats, out: Floats) -> None:
    if not rule.classes:
        level, unit = _label_units(state.label_scale[row], rule.intercept)
        out[0] = level + unit * (expected_label(state.calibration[row], scores[0]) if rule.loss == LOG else scores[0])
    else:
        softmax(scores, state.tally[row].seen, sharpness(state.calibration[row]), out)


@helper
def _judge(
    state: State, rule: Rule, row: int, scratch: Scratch, count: int, label: float, weight: float
) -> tuple[float, float]:
    """Calibrate on the scores, and apply the loss to them."""
    tally, calibration, scores, pull = state.tally[row], state.calibration[row], scratch.scores, scratch.pull
    if rule.classes:
        if rule.loss != HINGE:
            return log_loss(scores, count, int(label), pull)
        fit_sharpness(calibration, scores, count, int(label), weight, pull)
        return hinge_loss(scores, count, int(label), pull)
    level, unit = _label_units(state.label_scale[row], rule.intercept)
    target = (label - level) / unit if unit > 0 else 0.0
    # Only the surprise is limited, so a large label that the features explain is learned in full.
    error = min(max(target - scores[0], -MOST_DEVIATIONS), MOST_DEVIATIONS)
    if rule.loss == LOG:
        target = min(max(target, -MOST_DEVIATIONS), MOST_DEVIATIONS)
        fit_expected_label(calibration, scores[0], target, weight, rule.intercept)
        return sign_loss(scores[0], target, pull)
    noise = max(tally.noise, _LEAST_NOISE)
    tally.noise += min(weight / min(1 + tally.events, _NOISE_MEMORY), 0.5) * (error * error - tally.noise)
    if rule.loss == HINGE:
        return insensitive_loss(error, noise, rule.epsilon, pull)
    return squared_loss(error, noise, pull)
