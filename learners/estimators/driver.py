"""Turns single events and arrays of events into a learner's operations, on a table of its own."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from learners.estimators import inputs
from learners.ops import Learner, Ops
from state.arrays import Floats, Floats2, Ints
from state.columns import Fixed
from state.table import ABSENT, Table

SomeLearner = TypeVar("SomeLearner", bound=Learner)
Key = str | int | None

MAX_KEYS = 100_000
_KEYLESS, _UNTAUGHT = 0, 1  # The row of events without a key, and the row that answers for keys never seen.
_EVENTS_PER_CALL = 2048  # Few enough to stay in the CPU's cache.


def _lines(learn: Sequence[bool]) -> Ops:
    size = len(learn)
    return Ops(
        np.array(learn, np.bool_), np.zeros(size, np.int64), np.ones(size), np.zeros(size), np.zeros(size, np.int64)
    )


class Driver(Generic[SomeLearner]):
    """Each event is predicted and then learned, so a blend sees what its members would have served.

    Entering a kernel costs more than its work. So a single event waits, and shares the call that next needs the model.
    """

    def __init__(self, build: Callable[[Table, int], SomeLearner], width: int, timed: bool) -> None:
        self._build, self._timed = build, timed
        self._start(width)
        self._table.admit(["keyless", "untaught"])

    def _start(self, width: int) -> None:
        self.width = width
        self._table = Table(MAX_KEYS + 2)
        self._learner = self._build(self._table, width)
        # The waiting event's prediction and label, then the prediction that was asked for.
        self._ops, self._x = _lines([False, True, False]), np.zeros((3, width))
        self._event, self._question = (
            (Ops._make(array[part] for array in self._ops), self._x[part]) for part in (slice(2), slice(2, 3))
        )
        self._waiting = False
        # Several times quicker than numpy at copying a short list.
        self._pack: Callable[..., None] = struct.Struct(f"{width}d").pack_into
        self._line_bytes = 8 * width

    @property
    def learner(self) -> SomeLearner:
        self._catch_up()
        return self._learner

    def _catch_up(self) -> None:
        if self._waiting:
            self._waiting = False
            self._learner.run(*self._event)

    def row(self, key: Key) -> int:
        return _KEYLESS if key is None else self._table.rows.get(f"={key}", _UNTAUGHT)

    def check_one(self, label: Any, weight: Any, ts_us: Any) -> tuple[float, float, int]:
        return inputs.number(label, "y"), 1.0 if weight == 1 else inputs.weight(weight), inputs.time(ts_us, self._timed)

    def learn_one(self, x: Sequence[float], label: float, weight: float, ts_us: int | None, key: Key) -> None:
        label, weight, ts_us = self.check_one(label, weight, ts_us)
        self._catch_up()
        row = self.row(key)
        if row == _UNTAUGHT:
            row = self._rows([key], 1, admit=True)[0]
        ops = self._ops
        self._pack(self._x, 0, *x)
        self._pack(self._x, self._line_bytes, *x)
        ops.row[0] = ops.row[1] = row
        ops.ts_us[0] = ops.ts_us[1] = ts_us
        ops.label[1], ops.weight[1] = label, weight
        self._waiting = True

    def predict_one(self, x: Sequence[float], key: Key, column: int) -> float:
        return self._ask(x, key).item(-1, column)

    def answer_one(self, x: Sequence[float], key: Key) -> Floats:
        return np.asarray(self._ask(x, key)[-1])

    def _ask(self, x: Sequence[float], key: Key) -> Floats2:
        self._pack(self._x, 2 * self._line_bytes, *x)
        self._ops.row[2] = self.row(key)
        if self._waiting:
            self._waiting = False
            return self._learner.run(self._ops, self._x)
        return self._learner.run(*self._question)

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
        ops = _lines([False] * len(x))._replace(row=self._rows(keys, len(x), admit=False))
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
        rows = self._table.admit(names) if admit else self._table.find(names)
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
