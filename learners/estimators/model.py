"""What the regressor and the classifier share: any registered model, or several, behind named features."""

import math
import struct
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from river import base

from learners.estimators import inputs
from learners.estimators.driver import Driver, Key, Wrapper
from learners.models import Combine, Design, Ensemble, ModelSettings
from learners.models.base import Describable
from learners.models.registry import model_named, model_spelled
from learners.ops import Ops
from state.arrays import Floats, Floats2
from state.table import Table

MAX_FEATURES = 1000
Choice = str | Mapping[str, Any] | ModelSettings


class _Prompt(Wrapper):
    """An ensemble whose labels directly follow their predictions, so that one slot is enough."""

    def __init__(
        self, models: Sequence[ModelSettings], design: Design, combine: Combine, table: Table, width: int
    ) -> None:
        """`design.names` is the estimator's own list, which has grown to `width`."""
        self.ensemble = Ensemble(
            table, "model", models, design._replace(names=list(map(str, design.names))), 1, combine
        )
        self.outputs = self.ensemble.width
        self.lone = self.ensemble.members[0] if len(models) == 1 and combine == "blend" else None

    def run(self, ops: Ops, x: Floats2) -> Floats2:
        """Only the first `outputs` columns are read."""
        if self.lone:
            return self.lone.run(ops, x)
        return self.ensemble.run(ops, np.zeros(len(x), np.int64), x)


def _settings(choice: Choice, overrides: Mapping[str, Any]) -> ModelSettings:
    if isinstance(choice, str):
        choice = model_spelled(choice)
    given = {**(choice if isinstance(choice, Mapping) else msgspec.to_builtins(choice)), **overrides}
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
    model = model_named(str(given.get("kind")))
    try:
        return msgspec.convert(plain, model)
    except msgspec.ValidationError as error:
        known = ", ".join(model.__struct_fields__) or "none"
        raise ValueError(f"{given['kind']}: {error}. Its settings: {known}.") from None


class ModelEstimator(base.Estimator):
    """Names the features, and takes on new ones as they come."""

    def __init__(
        self,
        models: Choice | Sequence[Choice],
        lag_groups: Sequence[Sequence[Hashable]] | None,
        combine: Combine,
        settings: dict[str, Any],
        classes: int = 0,
    ) -> None:
        self.models, self.lag_groups, self.combine, self.settings = models, lag_groups, combine, settings
        lag_groups = lag_groups or ()
        choices = models if isinstance(models, Sequence) and not isinstance(models, str) else [models]
        resolved = [_settings(choice, settings) for choice in choices]
        self._names = list(dict.fromkeys(name for lags in lag_groups for name in lags))
        self._known = set(self._names)
        self._pick = _picker(self._names)
        design = Design(
            cast(list[str], self._names),  # Shared as it grows, and made text at each build.
            [[self._names.index(name) for name in lags] for lags in lag_groups],
            intercept=True,
            classes=classes,
        )
        timed = any(model.timed for model in resolved)
        self._driver = Driver(partial(_Prompt, resolved, design, combine), len(self._names), timed)

    def learn_one(
        self, x: Mapping[Any, Any], y: Any, w: float = 1.0, ts_us: int | None = None, key: Key = None
    ) -> None:
        packed = self._packed_whole(x)
        if not packed and not self._known.issuperset(x):
            # Refuse a bad event before its features become part of the model.
            for name, value in x.items():
                _feature(name, value)
            self._driver.check_one(y, w, ts_us)
            self._adopt(self._new(x))
        self._driver.learn_one(packed or self._packed(x), y, w, ts_us, key)

    def _predict_learn(
        self,
        x: ArrayLike,
        y: ArrayLike,
        keys: ArrayLike | None,
        weights: ArrayLike | None,
        ts_us: ArrayLike | None,
        names: Sequence[Hashable] | None,
        column: int | slice,
    ) -> Floats:
        matrix, names = self._matrix(x, names)
        labels = inputs.numbers(y, "y", len(matrix))
        new = self._new(names)
        events = self._driver.admit(labels, keys, weights, ts_us)
        self._adopt(new)
        return self._driver.predict_learn(self._arrange(matrix, names), events, column)

    def describe(self, key: Key = None) -> str:
        """What the members that can say so have learned: a tree's rules, for one."""
        members, row = self._driver.learner.ensemble.members, self._driver.row(key)
        return "\n".join(line for one in members if isinstance(one, Describable) for line in one.describe(row))

    def coefficients(self, key: Key = None) -> dict[Hashable, float]:
        """Of the linear members, blended, in the features' own units."""
        values = self._driver.learner.ensemble.coefficients(self._driver.row(key))
        return dict(zip(self._names, values.tolist(), strict=True))

    def blend_weights(self, key: Key = None) -> Floats:
        return self._driver.learner.ensemble.weights(self._driver.row(key))

    def _new(self, names: Iterable[Hashable]) -> list[Hashable]:
        # Sorted, so that the order of a dict's keys changes no bit.
        new = sorted(set(names) - self._known, key=lambda name: (0, name) if isinstance(name, int) else (1, repr(name)))
        if len(self._names) + len(new) > MAX_FEATURES:
            raise ValueError(f"a model takes at most {MAX_FEATURES} features, not {len(self._names) + len(new)}")
        return new

    def _adopt(self, new: list[Hashable]) -> None:
        if new:
            self._names += new
            self._driver.widen(len(self._names))
            self._known.update(new)
            self._pick = _picker(self._names)

    def _packed_whole(self, x: Mapping[Any, Any]) -> bytes | None:
        """The quick way, for a plain dict with a number for each feature and nothing else."""
        try:
            return self._driver.pack(*self._pick(x)) if type(x) is dict and len(x) == len(self._names) else None
        except (KeyError, struct.error, OverflowError):
            return None

    def _packed(self, x: Mapping[Any, Any]) -> bytes:
        try:
            return self._driver.pack(*[x.get(name, 0.0) for name in self._names])
        except (struct.error, OverflowError):
            return self._driver.pack(*(_feature(name, x.get(name, 0.0)) for name in self._names))

    def _matrix(self, x: ArrayLike, names: Sequence[Hashable] | None) -> tuple[Floats2, list[Hashable]]:
        matrix = inputs.floats(x, "x")
        if matrix.ndim != 2:
            raise ValueError(f"`x` must have shape (events, features), not {matrix.shape}")
        width = matrix.shape[1]
        names = getattr(x, "columns", None) if names is None else names
        if names is None:
            names = range(width)
            begun = len(self._known) > len({name for lags in self.lag_groups or () for name in lags})
            if not (self._known == set(names) if begun else self._known <= set(names)):
                raise ValueError(
                    f"`x` has {width} unnamed columns, but the model's features are {self._names!r:.200}: "
                    "give the same columns, or pass `names`"
                )
        if not len(names) == len(set(names)) == width:
            raise ValueError(f"`names` must give a distinct name to each of the {width} columns")
        return matrix, list(names)

    def _arrange(self, matrix: Floats2, names: list[Hashable]) -> Floats2:
        if names == self._names:
            return matrix
        places = {name: place for place, name in enumerate(names)}
        return np.pad(matrix, ((0, 0), (0, 1)))[:, [places.get(name, len(names)) for name in self._names]]


def _picker(names: Sequence[Hashable]) -> Callable[[Any], Iterable[Any]]:
    """`itemgetter` gives a tuple only for several names."""
    return itemgetter(*names) if len(names) > 1 else partial(_picked, tuple(names))


def _picked(names: Sequence[Hashable], x: Mapping[Any, Any]) -> Iterable[Any]:
    return map(x.__getitem__, names)


def _feature(name: Hashable, value: Any) -> float:
    try:
        if not isinstance(value, str | bytes):
            return math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"feature {name!r} must be a number or None, not {value!r:.60}")
