"""Volatility, bands and drift alarms as Python objects."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from river import base

from learners.estimators import inputs
from learners.estimators.driver import Driver, Key
from learners.monitoring.drift import CHANGES, DriftDetector
from learners.ops import NO_SLOT, Ops
from learners.uncertainty.band import Band
from learners.uncertainty.volatility import Volatility
from state.arrays import Floats, Floats2
from state.table import Table


class _NextStep:
    """Volatility one step ahead, where each return is both the last forecast's label and the next one's news."""

    outputs = 1

    def __init__(self, table: Table, width: int) -> None:
        self._volatility = Volatility(table, "volatility", slots=1, horizon_ticks=1, horizon_us=0)

    def run(self, ops: Ops, x: Floats2) -> Floats2:
        lines = 1 + ops.learn
        last = np.cumsum(lines) - 1
        steps = Ops._make(array.repeat(lines) for array in ops)
        slot, step = np.where(steps.learn, 0, NO_SLOT), np.where(steps.learn, steps.label, np.nan)
        steps.learn[last] = False
        return self._volatility.run(steps, slot, step)[last, None]


class VolatilityForecast(base.Estimator):
    """The standard deviation of the next return; NaN for the first few."""

    def __init__(self) -> None:
        self._driver = Driver(_NextStep, 0, timed=False)

    def learn_one(self, x: Mapping[Any, Any] | None, y: float, key: Key = None) -> None:
        """`y` is a return; the features are ignored."""
        self._driver.learn_one(b"", y, 1.0, None, key)

    def predict_one(self, x: Mapping[Any, Any] | None = None, key: Key = None) -> float:
        return float(self._driver.predict_one(b"", key, 0))

    def predict_learn(self, y: ArrayLike, keys: ArrayLike | None = None) -> Floats:
        """Learn each return in turn, and give the forecast made just before it."""
        returns = inputs.numbers(y, "y")
        return self._driver.predict_learn(np.empty((len(returns), 0)), self._driver.admit(returns, keys, None, None), 0)


class _Edges:
    outputs = 2

    def __init__(self, coverage: float, table: Table, width: int) -> None:
        self._band = Band(table, "band", coverage)

    def run(self, ops: Ops, x: Floats2) -> Floats2:
        return np.column_stack(self._band.run(ops, x[:, 0].copy(), x[:, 1].copy()))


class ConformalBand(base.Estimator):
    """A band around any forecast. Its features are `centre` and `scale`: the forecast and its standard deviation."""

    def __init__(self, coverage: float = 0.9) -> None:
        self.coverage = coverage
        self._driver = Driver(partial(_Edges, coverage), 2, timed=False)

    def learn_one(self, x: Mapping[str, float], y: float, key: Key = None) -> None:
        self._driver.learn_one(self._driver.pack(x["centre"], x["scale"]), y, 1.0, None, key)

    def predict_one(self, x: Mapping[str, float], key: Key = None) -> tuple[float, float]:
        lower, upper = self._driver.predict_one(self._driver.pack(x["centre"], x["scale"]), key, None)
        return lower, upper

    def predict_learn(
        self, centre: ArrayLike, scale: ArrayLike, y: ArrayLike, keys: ArrayLike | None = None
    ) -> Floats2:
        """The lower and upper edge served before each label was learned, a line for each."""
        labels = inputs.numbers(y, "y")
        x = np.column_stack([np.full(len(labels), centre, np.float64), np.full(len(labels), scale, np.float64)])
        return self._driver.predict_learn(x, self._driver.admit(labels, keys, None, None), slice(2))


class Drift(base.DriftDetector):
    """Watches one series. After an alarm, `change` names it: "mean_up", "mean_down", "spread_up" or "spread_down"."""

    def __init__(self, overlap: int = 1) -> None:
        super().__init__()
        self.overlap = overlap
        self.change: str | None = None
        self._detector = DriftDetector(Table.shared(), "drift", 1, overlap)

    def update(self, x: float) -> None:
        self.update_many([x])

    def update_many(self, x: ArrayLike) -> dict[int, str]:
        """Take in each value in turn. Returns the changes found, by their position."""
        values = inputs.numbers(x, "x")
        alarms = self._detector.run(np.zeros(len(values), np.int64), values[:, None].copy())
        found = {line: CHANGES[change] for line, change in zip(alarms.line.tolist(), alarms.change, strict=True)}
        self.change = found.get(len(values) - 1)
        self._drift_detected = self.change is not None
        return found
