"""Several answers scored on the same labels: the verdict, the learning curves and the ranking."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from state.arrays import Floats, Floats2, Ints
from stream.report.evidence import Trace, mean_with_error
from stream.report.page import Chart, Grid, Series, Verdict

_CURVE_POINTS = 60
_FEWEST_LABELS = 30


class Measure(NamedTuple):
    name: str
    loss: str
    of_mean_loss: Callable[[Floats2], Floats2]


RMSE = Measure("RMSE", "squared error", np.sqrt)
ACCURACY = Measure("accuracy", "error rate", lambda loss: 1 - loss)
HIT_RATE = Measure("hit rate at 10", "miss rate", lambda loss: 1 - loss)


class Contest:
    """The first name is the answer that was served. The baseline is the best of `baselines` in hindsight."""

    def __init__(self, measure: Measure, names: Sequence[str], baselines: Sequence[str], holdout_us: int | None):
        self._measure, self._names, self._holdout_us = measure, list(names), holdout_us
        self._baselines = list(map(self._names.index, baselines))
        self.whole, self._before, self._after = (Trace(len(names)) for _ in range(3))

    def add(self, ts_us: Ints, losses: Floats2) -> None:
        known = np.isfinite(losses).all(axis=1)
        ts_us, losses = ts_us[known], losses[known]
        self.whole.add(ts_us, losses)
        if self._holdout_us is not None:
            later = ts_us >= self._holdout_us
            self._before.add(ts_us[~later], losses[~later])
            self._after.add(ts_us[later], losses[later])

    def verdict(self) -> Verdict:
        trace, span = (self.whole, "") if self._holdout_us is None else (self._after, " after the holdout")
        labels, measure = int(trace.counts.sum()), self._measure
        if labels < _FEWEST_LABELS:
            return Verdict("unclear", "Too few labels to judge", f"Only {labels} were scored{span}.")
        means = trace.sums.sum(axis=0) / labels
        best = min(self._baselines, key=means.__getitem__)
        baseline, figures = self._names[best], measure.of_mean_loss(means)
        gain, error = mean_with_error(trace.sums[:, best] - trace.sums[:, 0], trace.counts)
        low, high = gain - 1.96 * error, gain + 1.96 * error
        detail = (
            f"On {labels:,} labels{span}, each predicted before it was learned, the {measure.name} is {figures[0]:.4g} "
            f"against {figures[best]:.4g}. The {measure.loss} is lower by {gain:,.4g} "
            f"(95% interval: {low:,.4g} to {high:,.4g})."
        )
        if low > 0:
            return Verdict("better", f"The model beats {baseline}", detail)
        if high < 0:
            return Verdict("worse", f"The model is worse than {baseline}", detail)
        return Verdict("unclear", f"No clear gain over {baseline}", detail)

    def curves(self, title: str, alarms: Sequence[int]) -> Chart:
        trace = self.whole
        points = min(_CURVE_POINTS, max(1, int(trace.counts.sum()) // 100), len(trace.counts))
        starts = np.linspace(0, len(trace.counts), points, endpoint=False).astype(np.int64)
        counts, ends = np.add.reduceat(trace.counts, starts), np.append(starts[1:], len(trace.counts))[:points] - 1
        figures = self._measure.of_mean_loss(np.add.reduceat(trace.sums, starts) / counts[:, None])
        timed = points > 1 and trace.ts_us[-1] > trace.ts_us[0]
        x = trace.ts_us[ends] if timed else np.cumsum(counts)
        series = [
            Series(
                name,
                x,
                figures[:, place],
                "points" if points == 1 else "dashed" if place in self._baselines else "line",
            )
            for place, name in enumerate(self._names)
        ]
        caption = f"The {self._measure.name} on each stretch of labels, before they were learned. Baselines are dashed."
        return Chart(
            title, caption, series, "time" if timed else "labels", self._measure.name, (), alarms if timed else ()
        )

    def ranking(self, title: str) -> Grid:
        """Without a holdout, the two halves of the run stand in for in and out of sample."""
        if self._holdout_us is None:
            half, titles = len(self.whole.counts) // 2, ("first half", "second half")
            spans = [(self.whole.sums[part], self.whole.counts[part]) for part in (slice(half), slice(half, None))]
        else:
            titles = "in sample", "out of sample"
            spans = [(trace.sums, trace.counts) for trace in (self._before, self._after)]
        losses: list[Floats] = [sums.sum(axis=0) / (counts.sum() or np.nan) for sums, counts in spans]
        figures = [self._measure.of_mean_loss(loss).tolist() for loss in losses]
        ranks = [[None if np.isnan(one) else 1 + int((loss < one).sum()) for one in loss] for loss in losses]
        header = ["Model", *(f"{what}, {span}" for span in titles for what in (self._measure.name, "rank"))]
        rows = [
            (self._names[place], figures[0][place], ranks[0][place], figures[1][place], ranks[1][place])
            for place in np.argsort(losses[0], kind="stable")
        ]
        return Grid(title, "A ranking that doesn't hold up later was luck.", header, rows)
