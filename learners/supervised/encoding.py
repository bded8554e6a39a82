"""Fields of any kind to a fixed number of columns.

Each field has one column: its number, or its category's place in order of first appearance. Categories and words also
have hashed effects on the label, fitted together by stochastic approximation, and the sum of a row's effects is one
more input. So the width is the same for ten categories and for a million.
"""

import math
from typing import NamedTuple

import numpy as np

from learners.jit import helper, kernel
from learners.limits import teaches
from learners.models.scaling import MEAN, SCALE, deviation_of, observe, standardised
from learners.ops import Ops
from learners.prefetch import look_ahead
from learners.supervised.settings import SupervisedSettings
from state.arrays import Bools, Floats, Floats2, Floats3, Ints, Ints2, Ints3
from state.table import Table

_NAMED = 32  # Categories of a field that have a number of their own. Later ones share the next.
_SMALL = 100.0  # A whole number up to this size may well be a code, such as an hour.
_GAIN = 2.0  # Steps of 2/n, unlike 1/n, soon forget the errors that effects made while the others were unknown.
_PRIOR = 6.0
_MEMORY = 2000.0
_SLOPE_MEMORY = 2000.0
_WILD = 10.0
_MIXER = 0x2545F4914F6CDD1D
MAX_WORDS = 64


class Inputs(NamedTuple):
    """A line for each row, and a column for each field."""

    numbers: Floats2
    """NaN for text and for a missing value."""
    tokens: Ints2
    """A hash of the text, or 0. After the fields come the words of any free text."""


class State(NamedTuple):
    named: Ints3
    text_lead: Ints2
    """How many more of a field's values have been text than numbers."""
    effects: Floats3
    """For each bucket, the effects and then their weight of evidence."""
    slopes: Floats3
    scales: Floats3
    levels: Floats3


class Rule(NamedTuple):
    forced: Bools
    small_numbers: bool
    classifies: bool


class Scratch(NamedTuple):
    buckets: Ints
    standard: Floats


def code_width(classes: int) -> int:
    """A class is an input as the binary digits of its number."""
    return max(1, (classes - 1).bit_length())


@helper
def code(label: float, digit: int, classifies: bool) -> float:
    return float((int(label) >> digit) & 1) if classifies else label


class Encoder:
    def __init__(self, table: Table, settings: SupervisedSettings) -> None:
        fields, digits = len(settings.columns), code_width(settings.classes)
        self.names = [*settings.columns, *(f"effects.{digit}" for digit in range(digits))]
        self._state = table.declare(
            "encoder",
            State,
            named=(fields, _NAMED),
            text_lead=(fields,),
            effects=(settings.buckets or 0, digits + 1),
            slopes=(fields, digits),
            scales=(fields, SCALE),
            levels=(digits, SCALE),
        )
        forced = np.array([name in settings.categories for name in settings.columns], np.bool_)
        self._rule = Rule(forced, bool(settings.number_categories), bool(settings.classes))
        self._scratch = Scratch(np.zeros(fields + MAX_WORDS, np.int64), np.zeros(fields))

    def run(self, ops: Ops, inputs: Inputs, events: Ints, x: Floats2) -> None:
        """Fill the first columns of each prediction's line. `events` is each operation's line of `inputs`."""
        _run_encoder(ops, inputs, events, self._state.arrays, self._rule, self._scratch, x)


@kernel
def _run_encoder(
    ops: Ops, inputs: Inputs, events: Ints, state: State, rule: Rule, scratch: Scratch, x: Floats2
) -> None:
    fields, size, digits = len(rule.forced), state.effects.shape[1], state.levels.shape[1]
    for op in range(len(ops.row)):
        look_ahead((state.text_lead, state.slopes, state.scales, state.levels), ops.row, op)
        row, learns, count = ops.row[op], ops.learn[op], 0
        numbers, tokens, text_lead = inputs.numbers[events[op]], inputs.tokens[events[op]], state.text_lead[row]
        for field in range(fields):
            number, token = numbers[field], tokens[field]
            missing = token == 0 and math.isnan(number)
            if not (learns or missing):
                text_lead[field] += 1 if token else -1
            category = rule.forced[field] or text_lead[field] > 0
            small = rule.small_numbers and abs(number) <= _SMALL and number == math.floor(number)
            if token == 0 and (category or missing or small):
                token = np.float64(0.5 if missing else number * 3 + 1).view(np.int64) | 1
            if token:
                scratch.buckets[count] = _bucket(token, field, size)
                count += 1
            if learns:
                scratch.standard[field] = math.nan if token else number
            else:
                x[op, field] = _place(state.named[row, field], token) if category and not missing else number
        for word in range(fields, len(tokens)):
            if tokens[word]:
                scratch.buckets[count] = _bucket(tokens[word], fields, size)
                count += 1
        if not learns:
            for digit in range(digits):
                x[op, fields + digit] = _effect(state.effects[row], scratch.buckets, count, digit)
        elif teaches(ops.label[op], ops.weight[op]):
            _learn(state, rule, scratch, row, count, ops.label[op], ops.weight[op])


@helper
def _bucket(token: int, field: int, size: int) -> int:
    mixed = ((token ^ (token >> 32)) + field * 0x9E3779B1) * _MIXER
    return (((mixed ^ (mixed >> 29)) * _MIXER) >> 24) % size


@helper
def _place(named: Ints, token: int) -> float:
    for place in range(len(named)):
        if named[place] == 0 or named[place] == token:
            named[place] = token
            return float(place)
    return float(len(named))


@helper
def _effect(effects: Floats2, buckets: Ints, count: int, digit: int) -> float:
    total = 0.0
    for each in range(count):
        total += effects[buckets[each], digit]
    return total


@helper
def _learn(state: State, rule: Rule, scratch: Scratch, row: int, count: int, label: float, weight: float) -> None:
    """Slopes on the plain numbers are fitted alongside, so that what those explain is not noise to the effects."""
    effects, slopes, standard = state.effects[row], state.slopes[row], scratch.standard
    digits = slopes.shape[1]
    slope_rate, total = 2 / (min(state.levels[row, 0, 0], _SLOPE_MEMORY) + 10 + len(standard)), 0.0
    for field in range(len(standard)):
        observe(state.scales[row, field], standard[field])
        standard[field] = standardised(state.scales[row, field], standard[field])
        total += slope_rate * standard[field] ** 2
    for each in range(count):
        line = effects[scratch.buckets[each]]
        line[digits] = line[digits] * (1 - 1 / _MEMORY) + weight
        total += _GAIN * weight / (line[digits] + _PRIOR * weight)
    for digit in range(digits):
        level, value = state.levels[row, digit], code(label, digit, rule.classifies)
        observe(level, value)
        most = _WILD * deviation_of(level)
        if most == 0:
            continue
        error = min(max(value - level[MEAN], -most), most) - _effect(effects, scratch.buckets, count, digit)
        for field in range(len(standard)):
            error -= slopes[field, digit] * standard[field]
        error /= max(1.0, total)
        for field in range(len(standard)):
            slopes[field, digit] += slope_rate * error * standard[field]
        for each in range(count):
            line = effects[scratch.buckets[each]]
            line[digit] += _GAIN * error * weight / (line[digits] + _PRIOR * weight)
