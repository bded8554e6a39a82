"""A layer of tanh or Gaussian units under a linear head, trained by gradient steps that each unit normalises."""

import math
from typing import NamedTuple

from learners.jit import helper
from state.arrays import Floats, Floats2

_GAUSSIAN_HEIGHT = 3.0  # Gives a Gaussian unit about the spread of a tanh unit.
_GRADIENT_MEMORY = 500.0
_SETTLING_EVENTS = 2000.0
_MOST_WEIGHT = 30.0


class Units(NamedTuple):
    gaussian: bool
    spread: float
    """How sharply a new unit responds to its features."""
    learning_rate: float
    weight_decay: float
    elimination: bool
    draws: Floats2
    """Standard normal numbers that start the units: a line for the biases, then one for each feature."""


class Layer(NamedTuple):
    """One row's arrays. Units run along the last axis, so that loops vectorise without reordering a sum."""

    slopes: Floats2
    centres: Floats2
    biases: Floats
    """What has been learned on top of the draws."""
    gradient_power: Floats


@helper
def connect(layer: Layer, units: Units, feature: int, features: int) -> None:
    """Give starting weights to a feature that has begun to vary, as one of `features` that do."""
    slope = units.spread / math.sqrt(features)
    for unit in range(len(layer.biases)):
        draw = units.draws[1 + feature, unit]
        layer.slopes[feature, unit] = slope if units.gaussian else slope * draw
        if units.gaussian:
            layer.centres[feature, unit] = draw


@helper
def activate(layer: Layer, units: Units, z: Floats, out: Floats) -> None:
    count = len(out)
    for unit in range(count):
        out[unit] = 0.0 if units.gaussian else layer.biases[unit] + 0.5 * units.draws[0, unit]
    for feature in range(len(z)):
        value = z[feature]
        if units.gaussian:
            for unit in range(count):
                gap = layer.slopes[feature, unit] * (value - layer.centres[feature, unit])
                out[unit] += gap * gap
        else:
            for unit in range(count):
                out[unit] += layer.slopes[feature, unit] * value
    for unit in range(count):
        if units.gaussian:
            out[unit] = _GAUSSIAN_HEIGHT * math.exp(-min(out[unit], 50.0))
        else:
            out[unit] = 1 - 2 / (1 + math.exp(2 * out[unit]))  # tanh, at a third of the library's cost


@helper
def train(layer: Layer, units: Units, z: Floats, activity: Floats, pull: Floats, events: float, awake: Floats) -> None:
    """`pull` is the negative gradient at each unit's output, and is overwritten."""
    count = len(pull)
    rate = units.learning_rate * max(1 / math.sqrt(1 + events / _SETTLING_EVENTS), 0.25)
    share = 1 / min(events, _GRADIENT_MEMORY)
    for unit in range(count):
        gradient = pull[unit] * (activity[unit] if units.gaussian else 1 - activity[unit] ** 2)
        layer.gradient_power[unit] += share * (gradient * gradient - layer.gradient_power[unit])
        pull[unit] = rate * gradient / math.sqrt(layer.gradient_power[unit] + 1e-30)
        if not units.gaussian:
            layer.biases[unit] += pull[unit]
    decay = rate * units.weight_decay
    for feature in range(len(z)):
        if not awake[feature]:
            continue
        value = z[feature]
        if units.gaussian:
            for unit in range(count):
                slope, gap = layer.slopes[feature, unit], value - layer.centres[feature, unit]
                change = min(max(pull[unit] * slope * gap * gap, -0.1), 0.1)
                layer.slopes[feature, unit] = min(abs(slope - change), _MOST_WEIGHT)
                layer.centres[feature, unit] += min(max(4 * pull[unit] * slope * slope, -0.1), 0.1) * gap
        else:
            for unit in range(count):
                slope = layer.slopes[feature, unit]
                # Weigend's weight elimination: the penalty w²/(1 + w²) levels off, and so spares large weights.
                penalty = slope / (1 + slope * slope) ** 2 if units.elimination else slope
                layer.slopes[feature, unit] = slope + pull[unit] * value - decay * penalty
