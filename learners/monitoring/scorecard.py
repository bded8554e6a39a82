"""Running scores of each key's forecasts, over its lifetime and recently."""

import math
from typing import NamedTuple

import numpy as np

from learners.jit import kernel
from learners.prefetch import look_ahead
from state.arrays import Floats, Floats2, Floats3, Ints
from state.table import Table

_LIFETIME, _RECENT = 0, 1
_LABELS, _SQUARED_ERROR, _SQUARED_LABEL, _BANDS, _COVERED, _FORECAST, _LABEL, _PNL = range(8)
_SHAPE = (2, 8)
LARGEST = 1e100


class Scores(NamedTuple):
    """Parallel arrays. A figure that isn't known yet is NaN."""

    labels: Ints
    rmse: Floats
    recent_rmse: Floats
    skill: Floats
    """R² against the zero forecast: 1 is perfect, and below 0 is worse than saying nothing."""
    recent_skill: Floats
    pnl: Floats
    """The sum of forecast times outcome, each less the mean of the earlier ones."""
    coverage: Floats
    recent_coverage: Floats

    def record(self, index: int = 0) -> dict[str, float | None]:
        """One element of each array by name, with None for NaN."""
        figures = (column[index].item() for column in self)
        return {
            name: None if math.isnan(figure) else figure for name, figure in zip(self._fields, figures, strict=True)
        }


class Reports(NamedTuple):
    line: Ints
    """The lines after which a report was due."""
    scores: Scores


class State(NamedTuple):
    sums: Floats3


class Scorecard:
    """Reports after every `report_every` labels of a key. Recent figures fade by half in `half_life` labels."""

    def __init__(self, table: Table, name: str, report_every: int = 1000, half_life: float = 1000.0) -> None:
        if not (report_every >= 1 and half_life > 0):
            raise ValueError(f"report_every and half_life must be positive, not {report_every} and {half_life}")
        self._table, self._report_every, self._decay = table, report_every, 0.5 ** (1 / half_life)
        self._state = table.declare(name, State, sums=_SHAPE)
        self._no_reports = Reports(np.empty(0, np.int64), _scores(np.empty((0, *_SHAPE))))

    def run(self, rows: Ints, forecast: Floats, label: Floats, lower: Floats, upper: Floats) -> Reports:
        """Score what was served. A line with no forecast or label is skipped; with no band, only coverage is."""
        lines, sums = np.empty(len(rows), np.int64), np.empty((len(rows), *_SHAPE))
        count = _run_scorecard(
            self._state.arrays, rows, forecast, label, lower, upper, self._report_every, self._decay, lines, sums
        )
        return Reports(lines[:count], _scores(sums[:count])) if count else self._no_reports

    def scores(self, rows: Ints) -> Scores:
        return _scores(self._state.arrays.sums[rows])

    def pooled(self) -> Scores:
        """The labels of all keys in the table taken together, as arrays of one element."""
        return _scores(self._state.arrays.sums[self._table.live_rows()].sum(axis=0, keepdims=True))


def _scores(sums: Floats3) -> Scores:
    def ratio(above: int, below: int) -> Floats2:
        quotient: Floats2 = (sums[..., above] / np.where(sums[..., below] > 0, sums[..., below], np.nan)).T
        return quotient

    rmse, recent_rmse = np.sqrt(ratio(_SQUARED_ERROR, _LABELS))
    with np.errstate(over="ignore"):
        unexplained = ratio(_SQUARED_ERROR, _SQUARED_LABEL)
    skill, recent_skill = np.where(np.isinf(unexplained), np.nan, 1 - unexplained)
    coverage, recent_coverage = ratio(_COVERED, _BANDS)
    labels, pnl = sums[:, _LIFETIME, _LABELS].astype(np.int64), sums[:, _LIFETIME, _PNL]
    return Scores(labels, rmse, recent_rmse, skill, recent_skill, pnl, coverage, recent_coverage)


@kernel
def _run_scorecard(
    state: State,
    rows: Ints,
    forecasts: Floats,
    labels: Floats,
    lower: Floats,
    upper: Floats,
    report_every: int,
    decay: float,
    lines: Ints,
    reports: Floats3,
) -> int:
    count = 0
    for line in range(len(rows)):
        look_ahead(state, rows, line)
        forecast, label, sums = forecasts[line], labels[line], state.sums[rows[line]]
        if not (abs(forecast) < LARGEST and abs(label) < LARGEST):
            continue
        lifetime, pnl = sums[_LIFETIME], 0.0
        earlier = lifetime[_LABELS]
        if earlier > 0:
            pnl = (forecast - lifetime[_FORECAST] / earlier) * (label - lifetime[_LABEL] / earlier)
        banded = lower[line] <= upper[line]
        covered = lower[line] <= label <= upper[line]
        terms = (1.0, (label - forecast) ** 2, label**2, 1.0 * banded, 1.0 * covered, forecast, label, pnl)
        for term in range(len(terms)):
            lifetime[term] += terms[term]
            sums[_RECENT, term] = sums[_RECENT, term] * decay + terms[term]
        if int(lifetime[_LABELS]) % report_every == 0:
            lines[count] = line
            for term in range(len(terms)):
                reports[count, _LIFETIME, term], reports[count, _RECENT, term] = lifetime[term], sums[_RECENT, term]
            count += 1
    return count
