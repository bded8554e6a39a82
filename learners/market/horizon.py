"""One horizon's models: forecast, volatility and band, each learning from what it served once the label comes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from learners.jit import kernel
from learners.market.labels import Horizon, Labels
from learners.market.samples import Samples
from learners.market.settings import ForecastSettings
from learners.models import Design, Ensemble
from learners.monitoring.drift import CHANGES, Alarms, DriftDetector
from learners.monitoring.scorecard import Scorecard
from learners.ops import Memory, Ops
from learners.uncertainty.band import Band
from learners.uncertainty.volatility import Volatility
from state.arrays import Bools, Floats, Floats2, Ints
from state.table import Table


class Finding(NamedTuple):
    """A drift alarm, or a periodic report."""

    sample: int
    """The sample on whose arrival it was made."""
    name: str
    """Differs from that of every other finding on this key and horizon."""
    horizon: int | str | None
    fields: dict[str, Any]


class Answers(NamedTuple):
    """One element for each sample that is answered. An unknown number is NaN."""

    ready: Bools
    forecast: Floats
    volatility: Floats
    lower: Floats
    upper: Floats


class Heard(NamedTuple):
    """A line for each operation. A label shares its row and slot with the prediction that it settles."""

    ops: Ops
    slot: Ints
    learned: Ints
    predicted: Floats2
    """On a prediction's line, the blend's forecast and then each member's."""
    volatility: Floats
    lower: Floats
    upper: Floats


def alarm_fields(alarms: Alarms, place: int, watching: str, feature: str | None) -> dict[str, Any]:
    return {
        "type": "alarm",
        "watching": watching,
        "feature": feature,
        "change": CHANGES[alarms.change[place]],
        "before": float(alarms.before[place]),
        "after": float(alarms.after[place]),
    }


class HorizonModel:
    def __init__(self, table: Table, name: int | str, horizon: Horizon, settings: ForecastSettings) -> None:
        self.name, self._settings = name, settings
        prefix = f"horizon.{name}"
        self._feature_names = settings.feature_names()
        self.labels = Labels(table, f"{prefix}.labels", horizon, settings.max_pending)
        slots = self.labels.slots
        # How many ticks a duration holds isn't known, and to assume too few would mistake luck for skill.
        overlap = slots if horizon.ticks else slots // 2
        self._served_x = Memory(table, f"{prefix}.x", slots, len(self._feature_names))
        self._served_centre = Memory(table, f"{prefix}.centre", slots, 2)
        self._served_band = Memory(table, f"{prefix}.edges", slots, 2)
        design = Design(self._feature_names, settings.feature_set().lag_groups, overlap)
        self._ensemble = Ensemble(table, f"{prefix}.models", settings.models, design, slots, settings.combine)
        self._volatility = Volatility(table, f"{prefix}.volatility", slots, *horizon)
        self._band = Band(table, f"{prefix}.band", settings.coverage)
        self._detector = DriftDetector(table, f"{prefix}.drift", 1, overlap)
        self.scorecard = Scorecard(table, f"{prefix}.scores", settings.report_every)
        self.listener: Callable[[Heard], None] | None = None

    def run(self, samples: Samples, features: Floats2, findings: list[Finding]) -> Answers:
        ops, slot, sample, step, learned = self.labels.run(samples)
        x = features.take(sample, axis=0)
        self._served_x.exchange(ops.learn, ops.row, slot, x)
        report_ops = ((learned % self._settings.report_every == 0) & ops.learn).nonzero()[0]
        if len(report_ops):
            predicted, snapshots = self._ensemble.run_with_snapshots(ops, slot, x, report_ops)
        else:
            predicted = self._ensemble.run(ops, slot, x)

        def as_served(memory: Memory, first: Floats, second: Floats) -> tuple[Floats, Floats]:
            pairs = np.empty((len(slot), 2))
            pairs[:, 0], pairs[:, 1] = first, second
            memory.exchange(ops.learn, ops.row, slot, pairs)
            return pairs[:, 0].copy(), pairs[:, 1].copy()

        forecast, volatility = as_served(self._served_centre, predicted[:, 0], self._volatility.run(ops, slot, step))
        lower, upper = as_served(self._served_band, *self._band.run(ops, forecast, volatility))
        if self.listener:
            self.listener(Heard(ops, slot, learned, predicted, volatility, lower, upper))

        # A prediction's line has no label, so the monitors pass over it.
        alarms = self._detector.run(ops.row, (ops.label - forecast)[:, None])
        reports = self.scorecard.run(ops.row, forecast, ops.label, lower, upper)
        found = [(op, alarm_fields(alarms, place, "error", None)) for place, op in enumerate(alarms.line.tolist())]
        for place, op in enumerate(reports.line.tolist()):
            line = report_ops.searchsorted(op)
            model = self._in_words(snapshots.weights[line], snapshots.coefficients[line])
            found.append((op, {"type": "report", **reports.scores.record(place), **model}))
        for op, fields in sorted(found, key=lambda entry: entry[0]):
            findings.append(Finding(int(sample[op]), f"{fields['type']}.{learned[op]}", self.name, fields))

        ready, numbers = np.empty(len(samples), np.bool_), np.empty((4, len(samples)))
        enough = self._settings.ready_after
        count = _gather(ops.learn, learned, enough, forecast, volatility, lower, upper, ready, numbers)
        return Answers(ready[:count], numbers[0, :count], numbers[1, :count], numbers[2, :count], numbers[3, :count])

    def describe(self, row: int) -> dict[str, Any]:
        rows = np.array([row])
        return {
            **self.scorecard.scores(rows).record(),
            "pending_labels": int(self.labels.waiting(rows)[0]),
            **self._in_words(self._ensemble.weights(row), self._ensemble.coefficients(row)),
        }

    def _in_words(self, weights: Floats, coefficients: Floats) -> dict[str, Any]:
        return {
            "model_weights": weights.tolist(),
            "coefficients": dict(zip(self._feature_names, coefficients.tolist(), strict=True)),
        }


@kernel
def _gather(
    learn: Bools,
    learned: Ints,
    enough: int,
    forecast: Floats,
    volatility: Floats,
    lower: Floats,
    upper: Floats,
    ready: Bools,
    numbers: Floats2,
) -> int:
    count = 0
    for op in range(len(learn)):
        if not learn[op]:
            ready[count] = learned[op] >= enough and lower[op] <= upper[op]
            numbers[0, count], numbers[1, count] = forecast[op], volatility[op]
            numbers[2, count], numbers[3, count] = lower[op], upper[op]
            count += 1
    return count
