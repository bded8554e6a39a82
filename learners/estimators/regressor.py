"""Any registered model, or several, as a River regressor with an array interface."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike
from river import base

from learners.estimators.driver import Key
from learners.estimators.model import Choice, ModelEstimator
from learners.models import Combine
from state.arrays import Floats


class Regressor(ModelEstimator, base.Regressor):
    """Learns a number from numeric features, with one model for each key.

    `models` is a model as a config gives it (a name, or a dict with `kind`), or a list of them to blend. Other
    keywords are settings for each of them. `lag_groups` lists the names of features that are consecutive lags.
    As in River, a feature left out of a dict is 0; one that is None or NaN is unknown.

    >>> model = Regressor("ridge", half_life=500)
    >>> for step in range(50):
    ...     model.learn_one({"x": step % 7}, 1 + 2 * (step % 7))
    >>> round(model.predict_one({"x": 3}), 3)
    7.0
    """

    def __init__(
        self,
        models: Choice | Sequence[Choice] = "ridge",
        lag_groups: Sequence[Sequence[Hashable]] | None = None,
        combine: Combine = "blend",
        **settings: Any,
    ) -> None:
        super().__init__(models, lag_groups, combine, settings)

    def predict_one(self, x: Mapping[Any, Any], key: Key = None) -> float:
        prediction: float = self._driver.predict_one(self._packed_whole(x) or self._packed(x), key, 0)
        return prediction

    def predict_learn(
        self,
        x: ArrayLike,
        y: ArrayLike,
        keys: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        ts_us: ArrayLike | None = None,
        names: Sequence[Hashable] | None = None,
    ) -> Floats:
        """Learn each line of `x` in turn, and return the prediction made just before.

        The columns are called `names`, or as in the data frame, or else 0, 1, 2 and so on.
        """
        return self._predict_learn(x, y, keys, weights, ts_us, names, 0)

    def predict(self, x: ArrayLike, keys: ArrayLike | None = None, names: Sequence[Hashable] | None = None) -> Floats:
        """Predict each line of `x`, and learn nothing."""
        return self._driver.predict(self._arrange(*self._matrix(x, names)), keys, 0)
