"""Turns single events and arrays of events into a learner's operations, on a table of its own."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from learners.estimators import inputs
from learners.limits import LARGEST
from learners.ops import Learner, Ops
from learners.shortcut import OneKernel
from state.arrays import AnyArray, Floats, Floats2, Ints
from state.columns import Fixed
from state.table import ABSENT, Table

SomeLearner = TypeVar("SomeLearner", bound=Learner)
Key = str | int | None

MAX_KEYS = 100_000
_KEYLESS, _UNTAUGHT = 0, 1  # The row of events without a key, and the row that answers for keys never seen.
_EVENTS_PER_CALL = 2048  # Few enough to stay in the CPU's cache.
_MOST_WAITING = 32


class Wrapper:
    """A learner that may do no more than pass its operations to another."""

    lone: Learner | None


def _predictions(size: int) -> Ops:
    return Ops(
        np.zeros(size, np.bool_), np.zeros(size, np.int64), np.ones(size), np.zeros(size), np.zeros(size, np.int64)
    )


def _view(array: AnyArray) -> Any:
    return array.data


class Driver(Generic[SomeLearner]):
    """Each event is predicted and then learned, so a blend sees what its members would have served.

    Entering a kernel costs more than its work. So single events wait, and share the call that next needs the model.
    Their features come as bytes, from `pack`.
    """

    def __init__(self, build: Callable[[Table, int], SomeLearner], width: int, timed: bool) -> None:
        self._build, self._timed = build, timed
        self._start(width)
        self._table.admit(["keyless", "untaught"])

    def _start(self, width: int) -> None:
        self.width = width
        self._table = Table(MAX_KEYS + 2)
        self._learner = self._build(self._table, width)
        working: Learner | None = self._learner.lone if isinstance(self._learner, Wrapper) else self._learner
        self._kernel: OneKernel | None = working if isinstance(working, OneKernel) else None
        # A bare kernel keeps nothing of a prediction, so it needs none before a label. Nor can it fail, as a plug-in
        # can, so many labels may wait.
        self._steps = (True,) if self._kernel else (False, True)
        self._most_lines = _MOST_WAITING if self._kernel else len(self._steps)
        lines = self._most_lines + 1
        self._ops, self._x, self._lines = _predictions(lines), np.zeros((lines, width)), 0
        self._calls: dict[int, Callable[[], Floats2 | None]] = {}
        self._out = np.zeros((lines, self._kernel.outputs if self._kernel else 0))
        # These are several times quicker than numpy at writing a few numbers.
        self.pack: Callable[..., bytes] = struct.Struct(f"{width}d").pack
        self._learn, self._row, self._weight, self._label, self._ts_us = (_view(array) for array in self._ops)
        self._features, self._answers = ([_view(line.view(np.uint8)) for line in part] for part in (self._x, self._out))
        self._no_answer = self._out[0].tobytes()

    @property
    def learner(self) -> SomeLearner:
        self._catch_up()
        return self._learner

    def _catch_up(self) -> None:
        if lines := self._lines:
            self._lines = 0
            (self._calls.get(lines) or self._bind(lines))()

    def _bind(self, lines: int) -> Callable[[], Floats2 | None]:
        ops, x = Ops._make(array[:lines] for array in self._ops), self._x[:lines]
        call = self._kernel.bind(ops, x, self._out) if self._kernel else partial(self._learner.run, ops, x)
        self._calls[lines] = call
        return call

    def row(self, key: Key) -> int:
        return _KEYLESS if key is None else self._table.rows.get(f"={key}", _UNTAUGHT)

    def check_one(self, label: Any, weight: Any, ts_us: Any) -> tuple[float, float, int]:
        return inputs.number(label, "y"), 1.0 if weight == 1 else inputs.weight(weight), inputs.time(ts_us, self._timed)

    def learn_one(self, x: bytes, label: float, weight: float, ts_us: int | None, key: Key) -> None:
        if type(label) is float and abs(label) < LARGEST and weight == 1.0 and ts_us is None and not self._timed:
            weight, ts_us = 1.0, 0
        else:
            label, weight, ts_us = self.check_one(label, weight, ts_us)
        if self._lines == self._most_lines:
            self._catch_up()
        row = _KEYLESS if key is None else self.row(key)
        if row == _UNTAUGHT:
            row = self._rows([key], 1, admit=True).item()
        for learn in self._steps:
            line = self._lines
            self._learn[line], self._row[line], self._ts_us[line] = learn, row, ts_us
            self._label[line], self._weight[line] = label, weight
            self._features[line][:] = x
            self._lines = line + 1

    def predict_one(self, x: bytes, key: Key, column: int | None) -> Any:
        """One column as a number, or else a list of them all."""
        line, self._lines = self._lines, 0
        self._learn[line], self._row[line], self._ts_us[line] = False, _KEYLESS if key is None else self.row(key), 0
        self._features[line][:] = x
        self._answers[line][:] = self._no_answer
        out = (self._calls.get(line + 1) or self._bind(line + 1))()
        if out is None:
            out = self._out
        return out[line].tolist() if column is None else out.item(line, column)

    def admit(self, labels: Floats, keys: ArrayLike | None, weights: ArrayLike | None, ts_us: ArrayLike | None) -> Ops:
        """Check many events, and only then give rows to their keys."""
        count = len(labels)
        checked = (inputs.weights(weights, count), labels, inputs.times(ts_us, count, self._timed))
        return Ops(np.ones(count, np.bool_), self._rows(keys, count, admit=True), *checked)

    def predict_learn(self, x: Floats2, events: Ops, column: int | slice) -> Floats:
        count = len(x)
        learn = np.tile([False, True], min(count, _EVENTS_PER_CALL))
        out = np.empty((count, *np.empty(self._learner.outputs)[column].shape))
        for start in range(0, count, _EVENTS_PER_CALL):
            part = slice(start, start + _EVENTS_PER_CALL)
            lines = x[part].repeat(2, axis=0)
            ops = Ops._make([learn[: len(lines)], *(field[part].repeat(2) for field in events[1:])])
            out[part] = self.learner.run(ops, lines)[::2, column]
        return out

    def predict(self, x: Floats2, keys: ArrayLike | None, column: int | slice) -> Floats:
        ops = _predictions(len(x))._replace(row=self._rows(keys, len(x), admit=False))
        return self.learner.run(ops, np.array(x, order="C"))[:, column].copy()

    def _rows(self, keys: Any, count: int, admit: bool) -> Ints:
        if keys is None:
            return np.full(count, _KEYLESS)
        array = inputs.one_each(np.asarray(keys), "keys", count)
        if array.dtype.kind == "O" and all(isinstance(key, str | int) for key in array):
            array = array.astype(str)
        if count and array.dtype.kind not in "iuU":
            raise ValueError("keys must be strings or integers, with none missing")
        distinct, places = np.unique(array, return_inverse=True)
        names = [f"={key}" for key in distinct.tolist()]
        if admit and self._table.fitting(names) < len(names):
            raise ValueError(f"an estimator holds at most {MAX_KEYS} keys")
        capacity = len(self._table.changed)
        rows = self._table.admit(names) if admit else self._table.find(names)
        if len(self._table.changed) != capacity:
            self._calls.clear()  # They hold the arrays that the table has outgrown.
        return np.where(rows == ABSENT, _UNTAUGHT, rows)[places]

    def widen(self, width: int) -> None:
        """Take on more features, which have been 0 so far."""
        self.__setstate__(self.__getstate__() | {"width": width})

    def __getstate__(self) -> dict[str, Any]:
        self._catch_up()
        keys = self._table.keys
        columns = {
            name: column.array[: len(keys)] if isinstance(column, Fixed) else bytes(column.take(np.arange(len(keys))))
            for name, column in self._table.columns.items()
        }
        return {"build": self._build, "timed": self._timed, "width": self.width, "keys": keys, "columns": columns}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self._build, self._timed = stored["build"], stored["timed"]
        self._start(stored["width"])
        rows = self._table.admit(stored["keys"])
        for name, column in self._table.columns.items():
            values = stored["columns"][name]
            if isinstance(column, Fixed):
                column.array[tuple(map(slice, values.shape))] = values
            else:
                column.put(rows, memoryview(values))
