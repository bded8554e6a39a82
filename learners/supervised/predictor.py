"""The stages from a row's fields to its answer. Each learns a label against what it served for that row."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from learners.market.horizon import alarm_fields
from learners.models import Design, Ensemble, ModelSettings, resolve_models
from learners.models.base import Describable
from learners.monitoring.drift import DriftDetector
from learners.ops import Ops
from learners.supervised.classes import Classes, spelled
from learners.supervised.encoding import Encoder, Inputs
from learners.supervised.history import History
from learners.supervised.scores import ErrorSize, Scores
from learners.supervised.settings import SupervisedSettings
from learners.uncertainty.band import Band
from state.arrays import AnyArray, Floats, Floats2, Ints
from state.table import Table

_BASELINES = ("mean", "last")
_LEAST_PROBABILITY = 1e-6


class Served:
    """Carries each stage's values from a prediction's line to its label's, in this batch or, as bytes, a later one."""

    def __init__(self, source: Ints, earlier: dict[int, bytes]) -> None:
        """`source` is the line that each line copies. `earlier` has the lines that were served in other batches."""
        self._source, self._earlier = source, list(earlier)
        self._stored = np.frombuffer(b"".join(earlier.values())).reshape(len(earlier), -1) if earlier else None
        self._stages: list[Floats2] = []

    def share(self, values: AnyArray) -> AnyArray:
        lines = values.take(self._source, axis=0)
        flat = lines.view(np.float64).reshape(len(lines), lines.size // len(lines))
        if self._stored is not None:
            start = sum(stage.shape[1] for stage in self._stages)
            flat[self._earlier] = self._stored[:, start : start + flat.shape[1]]
        self._stages.append(flat)
        return lines

    def keep(self, lines: list[Any]) -> list[bytes]:
        return [line.tobytes() for line in np.hstack([stage[lines] for stage in self._stages])]


class Answers(NamedTuple):
    """A line for each operation."""

    prediction: AnyArray
    """A number, or a class's number."""
    detail: Floats2
    """The band's edges, or the classes' probabilities."""
    labels: Ints
    findings: list[tuple[int, dict[str, Any]]]
    """Alarms and reports, each with its operation."""


class Predictor:
    def __init__(self, table: Table, settings: SupervisedSettings) -> None:
        self._settings = settings
        self._encoder = Encoder(table, settings)
        self._history = History(table, settings, len(self._encoder.names))
        self.names = self._encoder.names + self._history.names
        design = Design(self.names, intercept=True, classes=settings.classes)

        def beside(name: str, models: Sequence[str | ModelSettings | None]) -> Ensemble | None:
            chosen = list(filter(None, models))
            return Ensemble(table, name, chosen, design, 0, "average") if chosen else None

        self._ensemble = Ensemble(table, "models", settings.models or (), design, 0, settings.combine)
        self._shadow, self._submodel = beside("shadow", settings.shadow), beside("submodel", [settings.submodel])
        self._baselines = Ensemble(table, "baselines", _BASELINES, design, 0, "average")
        self._model_names = _names(self._ensemble.models)
        groups = {"models": self._model_names, "shadow": _names(settings.shadow), "baselines": _BASELINES}
        self.scores = Scores(table, dict(groups), bool(settings.classes), settings.report_every)
        self.contenders = groups
        self.listener: Callable[[Ints, Floats2], None] | None = None
        """Hears each label's time, and the loss of the served answer and then of each contender."""
        self._detector = DriftDetector(table, "drift", 1 + len(settings.columns))
        if settings.classes:
            self.classes = Classes(table, settings.classes, settings.costs)
        else:
            under, over = (cast(float, settings.costs.get(side, 1.0)) for side in ("under", "over"))
            self._lean = min(max((under - over) / (under + over), -0.999), 0.999)
            self._errors, self._band = ErrorSize(table), Band(table, "band", settings.coverage)
            self._quantile = Band(table, "quantile", abs(self._lean)) if self._lean else None

    def run(self, ops: Ops, inputs: Inputs, served: Served, known: Ints) -> Answers:
        """`known` is how many classes each operation's model has met."""
        x = np.zeros((len(ops.row), len(self.names)))
        self._encoder.run(ops, Inputs(served.share(inputs.numbers), served.share(inputs.tokens)), x)
        latest, labels = self._history.run(ops, x)
        x = served.share(x)
        offset = served.share(self._offset(ops, x, latest))
        # With no earlier label there is no change or residual to learn.
        new_part = ops._replace(label=ops.label - offset)
        members = served.share(self._ensemble.run_members(new_part, x))
        combined = self._ensemble.combine(new_part, x, members)
        others = [members, *([self._shadow.run_members(new_part, x)] if self._shadow else [])]
        baselines = self._baselines.run_members(ops, x)
        prediction: AnyArray
        if self._settings.classes:
            prediction, detail, error, terms = self._classify(ops, served, known, combined, [*others, baselines])
        else:
            offset = np.nan_to_num(offset)
            contenders = served.share(np.hstack([np.hstack(others) + offset[:, None], baselines]))
            prediction, detail, error, terms = self._regress(ops, served, combined[:, 0] + offset, labels, contenders)

        watched = np.column_stack([error, x[:, : len(self._settings.columns)]])
        watched[ops.learn, 1:] = np.nan
        alarms = self._detector.run(ops.row, watched)
        findings = [
            (op, alarm_fields(alarms, place, *(("feature", self.names[column - 1]) if column else ("error", None))))
            for place, (op, column) in enumerate(zip(alarms.line.tolist(), alarms.column.tolist(), strict=True))
        ]
        scored = (~np.isnan(error)).nonzero()[0]
        if self.listener:
            self.listener(ops.ts_us[scored], terms[scored, 1:])
        reports = self.scores.run(ops.row[scored], terms[scored])
        findings += [(int(scored[line]), {"type": "report", **figures}) for line, figures in reports]
        return Answers(prediction, detail, labels, sorted(findings, key=lambda finding: finding[0]))

    def _offset(self, ops: Ops, x: Floats2, latest: Floats) -> Floats:
        if self._submodel:
            return np.where(np.isnan(latest), np.nan, self._submodel.run_members(ops, x)[:, 0])
        return latest if self._settings.target == "change" else np.zeros(len(x))

    def _regress(
        self, ops: Ops, served: Served, centre: Floats, labels: Ints, contenders: Floats2
    ) -> tuple[Floats, Floats2, Floats, Floats2]:
        centre = served.share(centre)
        scale = self._errors.run(ops, served.share(np.where(labels > 0, centre, np.nan)))
        if (spread := self._ensemble.spread) is not None:
            scale = np.where(spread > 0, spread, scale)
        scale = served.share(scale)
        lower, upper = self._band.run(ops, centre, scale)
        if self._quantile:
            edge = self._quantile.run(ops, centre, scale)[self._lean > 0]
            centre = served.share(np.where(np.isnan(edge), centre, edge))
        band = served.share(np.column_stack([np.minimum(lower, centre), np.maximum(upper, centre)]))
        covered = (band[:, 0] <= ops.label) & (ops.label <= band[:, 1])
        error = ops.label - centre
        return centre, band, error, np.column_stack([covered, error**2, (ops.label[:, None] - contenders) ** 2])

    def _classify(
        self, ops: Ops, served: Served, known: Ints, combined: Floats2, contenders: list[Floats2]
    ) -> tuple[Ints, Floats2, Floats, Floats2]:
        count, width = combined.shape
        shares = np.where(np.arange(width) < known[:, None], np.fmax(combined, _LEAST_PROBABILITY), 0.0)
        shares = served.share(shares / np.maximum(shares.cumsum(axis=1)[:, -1:], _LEAST_PROBABILITY))
        choices = [each.reshape(count, -1, width).argmax(axis=2) for each in contenders]
        chosen = np.column_stack([self.classes.choose(ops.row, shares, known), *choices])
        chosen = served.share(np.where(known[:, None] > 0, chosen, -1))
        wrong = chosen != ops.label[:, None]
        given = shares[np.arange(count), np.nan_to_num(ops.label).astype(np.int64)]
        error = np.where(np.isnan(ops.label), np.nan, 1 - given)
        return chosen[:, 0], shares, error, np.column_stack([-np.log(np.maximum(given, _LEAST_PROBABILITY)), wrong])

    def describe(self, row: int) -> dict[str, Any]:
        members = zip(self._model_names, self._ensemble.members, strict=True)
        words = self.scores.pooled(np.array([row])) | {
            "inputs": self.names,
            "model_weights": dict(zip(self._model_names, self._ensemble.weights(row).tolist(), strict=True)),
            "learned": {name: member.describe(row) for name, member in members if isinstance(member, Describable)},
        }
        if self._settings.classes:
            return words | {"classes": list(spelled(tuple(self.classes.of(row)))[0])}
        return words | {"coefficients": dict(zip(self.names, self._ensemble.coefficients(row).tolist(), strict=True))}


def _names(models: Sequence[str | ModelSettings]) -> list[str]:
    """Each model's kind, numbered from its second use."""
    seen: Counter[str] = Counter()
    names = []
    for model in resolve_models(models) if models else ():
        seen[model.kind] += 1
        names.append(model.kind + f".{seen[model.kind]}" * (seen[model.kind] > 1))
    return names
