"""Runs one Python estimator for each row, and contains its failures."""

import inspect
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from learners.limits import LARGEST
from learners.models.base import Design
from learners.ops import Ops
from state.arrays import Floats2
from state.columns import Objects

_DIVERGED = 1000.0  # A prediction this many times the largest label is no prediction.

log = logging.getLogger("driftline")


@dataclass(slots=True)
class Row:
    """Stored in pickles under this name."""

    model: Any
    weight: float = 0.0
    mean: float = 0.0
    largest: float = 0.0


class Plugin:
    """A failed prediction is replaced by the mean label, or by no opinion on the classes; a failed lesson is lost.

    Failures are logged under `title`, unless that is empty.
    """

    def __init__(self, rows: Objects[Row], title: str, make: Callable[[], Any], design: Design) -> None:
        self.outputs = design.classes or 1
        self.failures, self.last_failure = 0, ""
        self._rows, self._title, self._make = rows, title, make
        self._names, self._classes = tuple(design.names), design.classes
        sample = make()
        last = sample[-1] if hasattr(sample, "steps") and hasattr(sample, "_last_step") else sample
        if not (hasattr(last, "learn_one") and hasattr(last, "predict_one")):
            raise ValueError(f"{type(last).__name__} lacks `learn_one` or `predict_one`")
        _check_task(last, design)
        takes = inspect.signature(last.learn_one).parameters
        self._weight_name = next((name for name in ("w", "sample_weight") if name in takes), None)
        self._binary = not getattr(last, "_multiclass", True)
        self._probabilistic = _gives_probabilities(last)

    def run(self, ops: Ops, x: Floats2) -> Floats2:
        rows, classes, outputs, weight_name = self._rows.values, self._classes, self.outputs, self._weight_name
        teaches = (ops.weight > 1 / LARGEST) & (ops.weight < LARGEST) & (np.abs(ops.label) < LARGEST)
        out = [0.0] * (len(x) * outputs)
        columns = (column.tolist() for column in (ops.learn, teaches, ops.row, ops.label, ops.weight))
        for op, features, learn, taught, place, label, weight in zip(
            range(len(x)), self._features(ops, x), *columns, strict=True
        ):
            row = rows[place]
            try:
                if row is None:
                    row = rows[place] = Row(self._make())
                if not learn:
                    if classes:
                        self._classify(row, features, out, op * outputs)
                    elif row.weight:
                        out[op] = row.mean
                        value = row.model.predict_one(features)
                        if not abs(value) <= _DIVERGED * row.largest and row.largest:
                            raise ArithmeticError(f"it predicted {value}")
                        out[op] = float(value) if row.largest else 0.0
                elif taught:
                    row.weight += weight
                    if classes:
                        label = self._class(label)
                    else:
                        row.mean += (label - row.mean) * weight / row.weight
                        if abs(label) > row.largest:
                            row.largest = abs(label)
                    if weight == 1 or not weight_name:
                        row.model.learn_one(features, label)
                    else:
                        row.model.learn_one(features, label, **{weight_name: weight})
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # Also `sys.exit`, and a panic in River's Rust.
                self._failed("learn" if learn else "predict", error)
        return np.array(out).reshape(len(x), outputs)

    def _features(self, ops: Ops, x: Floats2) -> Iterator[dict[str, float]]:
        """As in River's own loop, a label that follows its prediction gets the same dict. NaN is left out."""
        fresh = np.ones(len(x), np.bool_)
        fresh[1:] = ~ops.learn[1:] | ops.learn[:-1] | (x[1:] != x[:-1]).any(axis=1)
        lines = x[fresh]
        dicts = list(map(dict, map(zip, repeat(self._names), lines.tolist())))
        for line, column in np.argwhere(~(np.abs(lines) < LARGEST)).tolist():
            dicts[line].pop(self._names[column], None)
        return map(dicts.__getitem__, (np.cumsum(fresh) - 1).tolist())

    def _class(self, label: float) -> int:
        if self._binary and label > 1:
            raise ValueError("it knows two classes only; wrap it in multiclass.OneVsRestClassifier")
        return bool(label) if self._binary else int(label)

    def _classify(self, row: Row, features: dict[str, float], out: list[float], start: int) -> None:
        if not row.weight:
            return
        model = row.model
        shares = model.predict_proba_one(features) if self._probabilistic else {model.predict_one(features): 1.0}
        total = sum(shares.values())
        for label, share in shares.items():
            if not (0 <= share <= total < LARGEST and 0 <= label < self._classes):
                raise ArithmeticError(f"it gave class {label} the probability {share}")
        if total:
            for label, share in shares.items():
                out[start + int(label)] = float(share / total)

    def _failed(self, verb: str, error: BaseException) -> None:
        self.failures += 1
        self.last_failure = f"{error!r:.200}"
        if self.failures.bit_count() == 1 and self._title:
            log.warning("%s failed to %s (%d failures so far): %s", self._title, verb, self.failures, self.last_failure)


def _check_task(estimator: Any, design: Design) -> None:
    from river import base

    if design.classes and isinstance(estimator, base.Regressor):
        raise ValueError("it is a regressor, but the task is classification")
    if not design.classes and isinstance(estimator, base.Classifier):
        raise ValueError("it is a classifier, but the task is regression")


def _gives_probabilities(estimator: Any) -> bool:
    from river import base

    return getattr(type(estimator), "predict_proba_one", None) not in (None, base.Classifier.predict_proba_one)
