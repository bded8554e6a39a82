"""Whether any forecaster beats the zero forecast by more than luck, and how they rank."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from state.arrays import Floats, Floats2, Ints
from stream.report.evidence import mean_with_error
from stream.report.markets.scores import AGREEMENT, BET_SQUARES, EACH, GAIN, LABELS, SCALED_SQUARES, SQUARES
from stream.report.page import Grid, Verdict

LEVEL = 0.04
"""The share of pure noise that is called skill."""
_MOST_BATCHES, _FEWEST_BATCHES = 100, 8
_HORIZONS_PER_BATCH = 8
_FLIPS = 9999


class Candidate(NamedTuple):
    """One model, or the blend, at one horizon."""

    model: str
    horizon: str
    place: int
    """0 for what the pipeline served."""
    ts_us: Ints
    sums: Floats2
    separate_labels: int

    def during(self, start_us: float = -math.inf, stop_us: float = math.inf) -> "Candidate":
        inside = (self.ts_us >= start_us) & (self.ts_us < stop_us)
        return self._replace(ts_us=self.ts_us[inside], sums=self.sums[inside])

    def own(self, column: int) -> Floats:
        return self.sums[:, column + EACH * self.place]

    def r_squared(self) -> float | None:
        squares = self.sums[:, SQUARES].sum()
        return float(self.own(GAIN).sum() / squares) if squares else None

    def norm(self) -> float:
        return math.sqrt(self.own(BET_SQUARES).sum() * self.sums[:, SCALED_SQUARES].sum())

    def correlation(self) -> float | None:
        return float(self.own(AGREEMENT).sum()) / self.norm() if self.norm() else None


def luckiest(batch_sums: Floats2) -> tuple[int, float]:
    """The column with the best t statistic, and the chance of so good a best if none has a positive mean.

    Each batch's sign is flipped at random, for all columns at once, which keeps their dependence on each other.
    """
    sizes = np.sqrt((batch_sums**2).sum(axis=0))
    scaled = batch_sums / np.where(sizes > 0, sizes, 1)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_FLIPS, len(scaled)))
    observed = np.where(sizes > 0, scaled.sum(axis=0), -np.inf)
    as_good = np.count_nonzero((signs @ scaled).max(axis=1) >= observed.max() - 1e-12)
    return int(observed.argmax()), (1 + int(as_good)) / (1 + _FLIPS)


def verdict(candidates: Sequence[Candidate], holdout_us: int | None) -> Verdict:
    where = "" if holdout_us is None else " out of sample"
    judged = [each if holdout_us is None else each.during(holdout_us) for each in candidates]
    enough = _FEWEST_BATCHES * _HORIZONS_PER_BATCH
    judged = [each for each in judged if min(each.separate_labels, len(each.ts_us)) >= enough]
    if not judged:
        detail = f"A verdict needs ready forecasts over at least {enough} horizons, end to end{where}."
        return Verdict("unclear", "Too little data to tell skill from luck", detail)

    count = min(_MOST_BATCHES, *(each.separate_labels // _HORIZONS_PER_BATCH for each in judged))
    times = min(judged, key=lambda each: each.separate_labels)
    labels = times.sums[:, LABELS].cumsum()
    borders = np.unique(times.ts_us[labels.searchsorted(labels[-1] * np.arange(1, count) / count)])

    def batched(candidate: Candidate, values: Floats) -> Floats:
        return np.bincount(borders.searchsorted(candidate.ts_us), values, len(borders) + 1).astype(np.float64)

    place, chance = luckiest(np.column_stack([batched(each, each.own(AGREEMENT)) for each in judged]))
    best = judged[place]
    sizes = batched(best, best.sums[:, LABELS])
    margin = (
        1.96 * mean_with_error(batched(best, best.own(AGREEMENT)), sizes)[1] * sizes.sum() / (best.norm() or math.inf)
    )
    served = best._replace(place=0)
    r_squared, error = mean_with_error(batched(best, served.own(GAIN)), batched(best, best.sums[:, SQUARES]))
    if not best.norm() or math.isnan(r_squared):
        return Verdict("unclear", "No evidence of skill", f"Every forecast or every outcome{where} was zero.")
    detail = (
        f"At horizon {best.horizon}, the forecasts of {best.model} have a correlation of {best.correlation():.2%} "
        f"± {margin:.2%} with {sizes.sum():,.0f} outcomes{where}. That is the strongest evidence among {len(judged)} "
        f"tried; luck alone gives as much with p = {chance:.2g}, and skill needs {LEVEL} or less. The published "
        f"forecast's R² against zero there is {r_squared:.3%} ± {1.96 * error:.3%}. Intervals are 95%, and allow for "
        "overlapping labels and correlated symbols. All of this is before trading costs."
    )
    skilled = chance <= LEVEL
    if r_squared < -1.96 * error:
        reason = ", though a model has skill in direction" if skilled else ""
        return Verdict("worse", f"Larger errors than the zero forecast{where}{reason}", detail)
    if not skilled:
        return Verdict("unclear", f"No evidence of skill{where}: this could be luck", detail)
    if r_squared > 1.96 * error:
        return Verdict("better", f"Skill{where}: the forecasts beat the zero forecast", detail)
    return Verdict("better", f"Skill in direction{where}, but no clear gain in error over the zero forecast", detail)


def ranking(candidates: Sequence[Candidate], holdout_us: int | None) -> Grid:
    times = np.concatenate([each.ts_us for each in candidates])
    border_us = holdout_us if holdout_us is not None else float(np.median(times)) if len(times) else 0.0
    early, late = ("first half", "second half") if holdout_us is None else ("in-sample", "out-of-sample")
    before = [each.during(stop_us=border_us) for each in candidates]
    after = [each.during(border_us) for each in candidates]
    first, then = _ranks(before), _ranks(after)
    rows = [
        (one.model, one.horizon, rank, later, one.r_squared(), two.r_squared(), one.correlation(), two.correlation())
        for one, two, rank, later in zip(before, after, first, then, strict=True)
    ]
    caption = f"Ranked by R² against the zero forecast, {early}."
    if 1 in first and (later := then[first.index(1)]):
        caption += f" The leader came {later} of {len(rows)}, {late}."
    header = [f"{figure}, {part}" for figure in ("Rank", "R²", "Correlation") for part in (early, late)]
    rows.sort(key=lambda row: row[2] or math.inf)
    return Grid("Models and horizons, and how their ranking held up", caption, ["Model", "Horizon", *header], rows)


def _ranks(candidates: Sequence[Candidate]) -> list[int | None]:
    scores = [each.r_squared() for each in candidates]
    known = [score for score in scores if score is not None]
    return [None if score is None else 1 + sum(other > score for other in known) for score in scores]
