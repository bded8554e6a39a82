"""Running scores of the served answer, of each model and of the baselines; and the size of recent errors."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from learners.jit import kernel
from learners.limits import teaches
from learners.ops import Ops
from learners.prefetch import look_ahead
from state.arrays import Floats, Floats2, Floats3, Ints
from state.table import Table

_KEPT = 0.5 ** (1 / 1000)
_ERROR_MEMORY = 100.0
_WILD = 10.0


class State(NamedTuple):
    sums: Floats3
    """Lifetime and recent: the count, the served answer's coverage or log loss, then each contender's loss."""


class Errors(NamedTuple):
    seen: Floats
    size: Floats


class Scores:
    def __init__(self, table: Table, groups: dict[str, Sequence[str]], classifies: bool, report_every: int) -> None:
        self._groups, self._classifies, self._report_every = groups, classifies, report_every
        self._state = table.declare("scores", State, sums=(2, 3 + sum(map(len, groups.values()))))

    def run(self, rows: Ints, terms: Floats2) -> list[tuple[int, dict[str, Any]]]:
        """Add each line of terms, and give the reports that fall due, with their lines."""
        most = min(len(rows), len(rows) // self._report_every + len(self._state.arrays.sums))
        lines, sums = np.empty(most, np.int64), np.empty((most, 2, 1 + terms.shape[1]))
        count = _run_scores(self._state.arrays, rows, terms, self._report_every, lines, sums)
        return list(zip(lines[:count].tolist(), self._in_words(sums[:count]), strict=True)) if count else []

    def pooled(self, rows: Ints) -> dict[str, Any]:
        return self._in_words(self._state.arrays.sums[rows].sum(axis=0, keepdims=True))[0]

    def _in_words(self, sums: Floats3) -> list[dict[str, Any]]:
        means = sums / np.maximum(sums[:, :, :1], 1e-300)
        means[:, :, 2:] = 1 - means[:, :, 2:] if self._classifies else np.sqrt(means[:, :, 2:])
        return list(map(self._report, sums[:, 0, 0].tolist(), means.transpose(0, 2, 1).tolist()))

    def _report(self, labels: float, means: list[list[Any]]) -> dict[str, Any]:
        main, extra = ("accuracy", "log_loss") if self._classifies else ("rmse", "coverage")
        _, second, *losses = means if labels else [[None, None]] * len(means)
        figures = iter([{main: ever, f"recent_{main}": recent} for ever, recent in losses])
        words = {"labels": int(labels), **next(figures), extra: second[0], f"recent_{extra}": second[1]}
        return words | {group: {name: next(figures) for name in names} for group, names in self._groups.items()}


@kernel
def _run_scores(state: State, rows: Ints, terms: Floats2, report_every: int, lines: Ints, reports: Floats3) -> int:
    count = 0
    for line in range(len(rows)):
        look_ahead(state, rows, line)
        sums = state.sums[rows[line]]
        for column in range(sums.shape[1]):
            term = terms[line, column - 1] if column else 1.0
            sums[0, column] += term
            sums[1, column] = sums[1, column] * _KEPT + term
        if int(sums[0, 0]) % report_every == 0:
            lines[count] = line
            for column in range(sums.shape[1]):
                reports[count, 0, column], reports[count, 1, column] = sums[0, column], sums[1, column]
            count += 1
    return count


class ErrorSize:
    def __init__(self, table: Table) -> None:
        self._state = table.declare("errors", Errors)

    def run(self, ops: Ops, served: Floats) -> Floats:
        """The standard deviation of recent errors as of each operation, were they Gaussian; NaN before any."""
        out = np.empty(len(served))
        _run_errors(ops, self._state.arrays, served, out)
        return out


@kernel
def _run_errors(ops: Ops, state: Errors, served: Floats, out: Floats) -> None:
    for op in range(len(out)):
        row, error = ops.row[op], abs(ops.label[op] - served[op])
        if ops.learn[op] and teaches(error, ops.weight[op]):
            if state.seen[row] >= _WILD and state.size[row] > 0:
                error = min(error, _WILD * state.size[row])
            # Later errors count for more from the start, since a young model's errors shrink fast.
            state.seen[row] += 1
            state.size[row] += (error - state.size[row]) / min((state.seen[row] + 2) / 3, _ERROR_MEMORY)
        out[op] = state.size[row] * math.sqrt(math.pi / 2) if state.seen[row] else math.nan
