"""Any registered model, or several, as a River classifier with an array interface."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from river import base

from learners.estimators.driver import Key
from learners.estimators.model import Choice, ModelEstimator
from learners.models import Combine
from state.arrays import Floats2


class Classifier(ModelEstimator, base.Classifier):
    """Learns one of up to `max_classes` labels of any hashable type. It is otherwise like `Regressor`.

    >>> model = Classifier("ridge")
    >>> for step in range(50):
    ...     model.learn_one({"x": step % 7}, "high" if step % 7 > 3 else "low")
    >>> model.predict_one({"x": 6})
    'high'
    """

    def __init__(
        self,
        models: Choice | Sequence[Choice] = "logistic",
        max_classes: int = 10,
        combine: Combine = "blend",
        **settings: Any,
    ) -> None:
        if not 2 <= max_classes <= 256:
            raise ValueError(f"`max_classes` must be from 2 to 256, not {max_classes}")
        self.max_classes = max_classes
        self.classes: dict[Any, int] = {}
        """Each label's column in the array interface."""
        super().__init__(models, None, combine, settings, max_classes)

    @property
    def _multiclass(self) -> bool:
        return True

    def _numbered(self, labels: Sequence[Any]) -> dict[Any, int]:
        classes = {label: number for number, label in enumerate(dict.fromkeys([*self.classes, *labels]))}
        if any(label is None or label != label for label in classes):
            raise ValueError("a label must not be None or NaN")
        if len(classes) > self.max_classes:
            raise ValueError(f"there are more labels than `max_classes`, which is {self.max_classes}")
        return classes

    def learn_one(
        self, x: Mapping[Any, Any], y: Any, w: float = 1.0, ts_us: int | None = None, key: Key = None
    ) -> None:
        classes = self.classes if y in self.classes else self._numbered([y])
        super().learn_one(x, classes[y], w, ts_us, key)
        self.classes = classes

    def predict_proba_one(self, x: Mapping[Any, Any], key: Key = None, **_: Any) -> dict[Any, float]:
        """Empty until the key has had a label."""
        chances = self._driver.predict_one(self._packed_whole(x) or self._packed(x), key, None)[: len(self.classes)]
        total = sum(chances)
        return {label: chance / total for label, chance in zip(self.classes, chances, strict=True)} if total else {}

    def predict_learn(
        self,
        x: ArrayLike,
        y: ArrayLike,
        keys: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        ts_us: ArrayLike | None = None,
        names: Sequence[Hashable] | None = None,
    ) -> Floats2:
        """Learn each line of `x` in turn, and return the probabilities given just before, a column for each class."""
        labels = np.asarray(y).tolist()
        classes = self._numbered(labels)
        numbers = np.fromiter(map(classes.__getitem__, labels), np.float64, len(labels))
        chances = self._predict_learn(x, numbers, keys, weights, ts_us, names, slice(len(classes)))
        self.classes = classes
        return chances

    def predict_proba(
        self, x: ArrayLike, keys: ArrayLike | None = None, names: Sequence[Hashable] | None = None
    ) -> Floats2:
        """Predict each line of `x`, and learn nothing."""
        return self._driver.predict(self._arrange(*self._matrix(x, names)), keys, slice(len(self.classes)))
