"""Each coefficient's path and changes of sign, from the pipeline's periodic reports."""

from collections.abc import Sequence

import numpy as np

from learners.trading.simulator import MAX_SYMBOLS
from state.arrays import AnyArray
from stream.pipelines.forecast.messages import Report
from stream.report.markets.sampling import Thinned
from stream.report.page import Chart, Grid, Series

_PER_CHART = 6


class Coefficients:
    """Of one horizon: the paths of the first symbol that reports, and the changes of sign of all."""

    def __init__(self, horizon: str, names: Sequence[str]) -> None:
        self._horizon, self._names = horizon, names
        self._signs: dict[str, AnyArray] = {}
        self._changes, self._chances, self._positive, self._used = np.zeros((4, len(names)), np.int64)
        self._paths = Thinned(len(names), most=200)

    def add(self, report: Report) -> None:
        if report.symbol not in self._signs and len(self._signs) >= MAX_SYMBOLS:
            return
        values = np.nan_to_num(list(report.coefficients.values()))
        signs = np.sign(values).astype(np.int8)
        before = self._signs.setdefault(report.symbol, np.zeros_like(signs))
        self._changes += signs * before < 0
        self._chances += signs * before != 0
        self._positive += signs > 0
        self._used += signs != 0
        before[signs != 0] = signs[signs != 0]
        if report.symbol == next(iter(self._signs)):
            self._paths.add(np.array([report.ts_us]), values[None])

    def charts(self) -> list[Chart]:
        sizes = np.abs(self._paths.values).max(axis=0, initial=0)
        series = [
            Series(name, self._paths.ts_us, path / size, "line" if len(path) > 1 else "points")
            for name, path, size in zip(self._names, self._paths.values.T, sizes, strict=True)
            if size
        ]
        caption = (
            f"The blended coefficients of {next(iter(self._signs), '')}, each over its largest size. "
            "There is a point every `report_every` labels."
        )
        title = f"Coefficient paths, horizon {self._horizon}"
        groups = (series[start : start + _PER_CHART] for start in range(0, len(series), _PER_CHART))
        return [Chart(title, caption, group, y_label="share of largest", levels=[0]) for group in groups]

    def rows(self) -> list[tuple[str, str, int, int, float]]:
        columns = zip(self._names, self._changes, self._chances, self._positive, self._used, strict=True)
        return [
            (name, self._horizon, int(changes), int(chances), float(positive / used))
            for name, changes, chances, positive, used in columns
            if used
        ]


def sign_changes(horizons: Sequence[Coefficients]) -> Grid:
    rows = [row for each in horizons for row in each.rows()]
    caption = "Between one report of a symbol and its next, over all symbols. A real effect keeps its sign."
    if not rows:
        caption = "No report had a coefficient other than zero. A smaller `report_every` gives more reports."
    return Grid("Changes of sign", caption, ["Feature", "Horizon", "Changes", "Out of", "Share positive"], rows)
