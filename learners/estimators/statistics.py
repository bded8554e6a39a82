"""Exponentially weighted statistics as Python objects."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from river import base

from learners.decay import Decay
from learners.estimators import inputs
from learners.estimators.driver import Driver, Key
from learners.statistics import Measure, Moments
from state.arrays import Floats
from state.table import Table

DEFAULT_HALF_LIFE = 100.0


def _moments(decay: Decay, lag: int, table: Table, width: int) -> Moments:
    return Moments(table, "moments", decay, lag)


class _Statistic(base.Estimator):
    _measure: ClassVar[Measure]
    _partners: ClassVar[int] = 0
    lag = 0

    def __init__(self, half_life: float | str | None = None, decay: float | None = None) -> None:
        self.half_life, self.decay = half_life, decay
        forgetting = Decay.of(half_life, decay, DEFAULT_HALF_LIFE)
        self._driver = Driver(partial(_moments, forgetting, self.lag), self._partners, forgetting.timed)
        self._no_partner = bytes(8 * self._partners)

    def get(self, key: Key = None) -> float:
        """The statistic after the key's last event; NaN until there are enough events to define it."""
        value: float = self._driver.predict_one(self._no_partner, key, self._measure)
        return value

    def predict_one(self, x: Mapping[Any, Any] | None = None, key: Key = None) -> float:
        return self.get(key)


class _OneSeries(_Statistic):
    def update(self, y: float, w: float = 1.0, ts_us: int | None = None, key: Key = None) -> None:
        self._driver.learn_one(b"", y, w, ts_us, key)

    def learn_one(
        self, x: Mapping[Any, Any] | None, y: float, w: float = 1.0, ts_us: int | None = None, key: Key = None
    ) -> None:
        """The statistic is of `y`; the features are ignored."""
        self.update(y, w, ts_us, key)

    def predict_learn(
        self,
        y: ArrayLike,
        keys: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        ts_us: ArrayLike | None = None,
    ) -> Floats:
        """Learn each value in turn, and return the statistic of its key just before."""
        values = inputs.numbers(y, "y")
        events = self._driver.admit(values, keys, weights, ts_us)
        return self._driver.predict_learn(np.empty((len(values), 0)), events, self._measure)


class Sum(_OneSeries):
    """The decayed sum."""

    _measure = Measure.SUM


class Mean(_OneSeries):
    """The weighted mean, which no starting value biases."""

    _measure = Measure.MEAN


class Variance(_OneSeries):
    """The weighted variance about the mean, unbiased from the second event."""

    _measure = Measure.VARIANCE


class Autocorrelation(_OneSeries):
    """The weighted correlation of each value with its key's value `lag` events before."""

    _measure = Measure.CORRELATION

    def __init__(self, lag: int = 1, half_life: float | str | None = None, decay: float | None = None) -> None:
        if not isinstance(lag, int | np.integer) or lag < 1:
            raise ValueError(f"`lag` must be a whole number of at least 1, not {lag!r}")
        self.lag = lag
        super().__init__(half_life, decay)


class Covariance(_Statistic):
    """The weighted covariance of two series, unbiased from the second event."""

    _measure = Measure.COVARIANCE
    _partners = 1

    def update(self, x: float, y: float, w: float = 1.0, ts_us: int | None = None, key: Key = None) -> None:
        self._driver.learn_one(self._driver.pack(inputs.number(x, "x")), y, w, ts_us, key)

    def learn_one(
        self, x: Mapping[Any, Any], y: float, w: float = 1.0, ts_us: int | None = None, key: Key = None
    ) -> None:
        """The covariance is of `y` and the only feature in `x`."""
        if len(x) != 1:
            raise ValueError(f"a covariance takes one feature, not {len(x)}")
        self.update(next(iter(x.values())), y, w, ts_us, key)

    def predict_learn(
        self,
        x: ArrayLike,
        y: ArrayLike,
        keys: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        ts_us: ArrayLike | None = None,
    ) -> Floats:
        """Learn each pair in turn, and return the covariance of its key just before."""
        partners = inputs.numbers(x, "x")[:, None]
        labels = inputs.numbers(y, "y", len(partners))
        return self._driver.predict_learn(partners, self._driver.admit(labels, keys, weights, ts_us), self._measure)
