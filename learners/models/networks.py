"""The models with a linear head: straight on the features, on radial-basis units, or on tanh units."""

import math
from typing import ClassVar, Literal

import numpy as np

from learners.models.base import Design, Model
from learners.models.headed import Headed, Rule
from learners.models.hidden import Units
from learners.models.losses import HINGE, LOG, SQUARED
from state.arrays import Floats2
from state.table import Table

_RANGES = {
    "shrinkage": (1e-3, 1e12),
    "epsilon": (0, 3),
    "units": (1, 1024),
    "gamma": (1e-6, 100),
    "learning_rate": (0, 1),
    "weight_decay": (0, 1),
    "seed": (0, 2**32 - 1),
}


class _HeadSettings(Model, frozen=True, kw_only=True):
    classifies: ClassVar[bool] = True

    shrinkage: float = 2.0
    adaptive: bool = True

    def __post_init__(self) -> None:
        self._check_ranges(_RANGES)


class LogisticSettings(_HeadSettings, frozen=True, kw_only=True, tag="logistic"):
    def build(self, table: Table, name: str, design: Design) -> Headed:
        return Headed(table, name, Rule.of(design, LOG, self.shrinkage, self.adaptive), _no_units(design))


class SvmSettings(_HeadSettings, frozen=True, kw_only=True, tag="svm"):
    epsilon: float = 0.1

    def build(self, table: Table, name: str, design: Design) -> Headed:
        rule = Rule.of(design, HINGE, self.shrinkage, self.adaptive, self.epsilon)
        return Headed(table, name, rule, _no_units(design))


class _LayerSettings(_HeadSettings, frozen=True, kw_only=True):
    units: int = 24
    learning_rate: float = 0.01
    loss: Literal["likelihood", "hinge"] = "likelihood"
    epsilon: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("loss", self.loss, "likelihood", "hinge")

    def build(self, table: Table, name: str, design: Design) -> Headed:
        loss = HINGE if self.loss == "hinge" else LOG if design.classes else SQUARED
        # Drawn line by line, so a further feature leaves the others' numbers as they were.
        draws = np.random.RandomState(self.seed).standard_normal((1 + len(design.names), self.units))
        rule = Rule.of(design, loss, self.shrinkage, self.adaptive, self.epsilon)
        return Headed(table, name, rule, self._units(draws))

    def _units(self, draws: Floats2) -> Units:
        raise NotImplementedError


class RbfSettings(_LayerSettings, frozen=True, kw_only=True, tag="rbf"):
    gamma: float = 0.5

    def _units(self, draws: Floats2) -> Units:
        return Units(True, math.sqrt(self.gamma), float(self.learning_rate), 0.0, False, draws)


class NetworkSettings(_LayerSettings, frozen=True, kw_only=True, tag="network"):
    weight_decay: float = 0.01
    penalty: Literal["decay", "elimination"] = "decay"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("penalty", self.penalty, "decay", "elimination")

    def _units(self, draws: Floats2) -> Units:
        elimination = self.penalty == "elimination"
        return Units(False, 1.0, float(self.learning_rate), float(self.weight_decay), elimination, draws)


def _no_units(design: Design) -> Units:
    return Units(False, 0.0, 0.0, 0.0, False, np.zeros((1 + len(design.names), 0)))


def _check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"`{name}` must be {' or '.join(map(repr, choices))}, not {value!r}")
