"""The stages from a row's fields to its answer. Each learns a label against what it served for that row."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from operator import itemgetter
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
from learners.supervised.judging import Judgement, fill_likeliest, fill_shares, judge_classes, judge_numbers
from learners.supervised.scores import ErrorSize, Scores
from learners.supervised.served import Served
from learners.supervised.settings import SupervisedSettings
from learners.uncertainty.band import Band
from state.arrays import AnyArray, Floats, Floats2, Ints
from state.table import Table

_BASELINES = ("mean", "last")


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
        self._fields, self._contender_count = len(settings.columns), sum(map(len, groups.values()))
        self.listener: Callable[[Ints, Floats2], None] | None = None
        """Hears each label's time, and the loss of the served answer and then of each contender."""
        self._detector = DriftDetector(table, "drift", 1 + self._fields)
        if settings.classes:
            self.classes = Classes(table, settings.classes, settings.costs)
        else:
            under, over = (cast(float, settings.costs.get(side, 1.0)) for side in ("under", "over"))
            self._lean = min(max((under - over) / (under + over), -0.999), 0.999)
            self._errors, self._band = ErrorSize(table), Band(table, "band", settings.coverage)
            self._quantile = Band(table, "quantile", abs(self._lean)) if self._lean else None

    def run(self, ops: Ops, inputs: Inputs, events: Ints, served: Served, known: Ints) -> Answers:
        """`events` is each operation's line of `inputs`, and `known` how many classes its model has met."""
        if not served.at_once:
            inputs, events = (
                Inputs._make(served.share(each.take(events, axis=0)) for each in inputs),
                np.arange(len(events)),
            )
        x = np.zeros((len(events), len(self.names)))
        self._encoder.run(ops, inputs, events, x)
        latest, labels = self._history.run(ops, x)
        served.share(x)
        new_part, offset = ops, None
        if self._settings.target != "label":
            offset = served.share(self._offset(ops, x, latest))
            # With no earlier label there is no change or residual to learn.
            new_part, offset = ops._replace(label=ops.label - offset), np.where(np.isnan(offset), 0.0, offset)
        members = served.share(self._ensemble.run_members(new_part, x))
        combined = self._ensemble.combine(new_part, x, members)
        others = [members, *([self._shadow.run_members(new_part, x)] if self._shadow else [])]
        baselines = [member.run(ops, x) for member in self._baselines.members]
        judged = Judgement.blank(ops.learn, x, self._fields, self._contender_count)
        prediction: AnyArray
        if self._settings.classes:
            prediction, detail, count = self._classify(ops, served, known, combined, others + baselines, judged)
        else:
            contenders = np.empty((len(x), self._contender_count))
            for place, column in enumerate(chain.from_iterable(each.T for each in others + baselines)):
                contenders[:, place] = column
            prediction = combined[:, 0].copy()
            if offset is not None:
                prediction += offset
                contenders[:, : -len(baselines)] += offset[:, None]
            prediction, detail = self._regress(ops, served, prediction, labels)
            count = judge_numbers(ops, prediction, detail, served.share(contenders), judged)
        return Answers(prediction, detail, labels, self._findings(ops, judged.first(count)))

    def _findings(self, ops: Ops, judged: Judgement) -> list[tuple[int, dict[str, Any]]]:
        alarms = self._detector.run(ops.row, judged.watched)
        findings = [
            (op, alarm_fields(alarms, place, *(("feature", self.names[column - 1]) if column else ("error", None))))
            for place, (op, column) in enumerate(zip(alarms.line.tolist(), alarms.column.tolist(), strict=True))
        ]
        if self.listener:
            self.listener(ops.ts_us[judged.scored], judged.terms[:, 1:])
        reports = self.scores.run(ops.row[judged.scored], judged.terms)
        findings += [(int(judged.scored[line]), {"type": "report", **figures}) for line, figures in reports]
        return sorted(findings, key=itemgetter(0))

    def _offset(self, ops: Ops, x: Floats2, latest: Floats) -> Floats:
        if self._submodel:
            return np.where(np.isnan(latest), np.nan, self._submodel.run_members(ops, x)[:, 0])
        return latest

    def _regress(self, ops: Ops, served: Served, centre: Floats, labels: Ints) -> tuple[Floats, Floats2]:
        served.share(centre)
        scale = self._errors.run(ops, served.share(np.where(labels > 0, centre, np.nan)))
        if (spread := self._ensemble.spread) is not None:
            scale = np.where(spread > 0, spread, scale)
        lower, upper = self._band.run(ops, centre, served.share(scale))
        if self._quantile:
            edge = self._quantile.run(ops, centre, scale)[self._lean > 0]
            centre = served.share(np.where(np.isnan(edge), centre, edge))
        band = np.empty((len(centre), 2))
        band[:, 0], band[:, 1] = np.minimum(lower, centre), np.maximum(upper, centre)
        return centre, served.share(band)

    def _classify(
        self, ops: Ops, served: Served, known: Ints, combined: Floats2, contenders: list[Floats2], judged: Judgement
    ) -> tuple[Ints, Floats2, int]:
        shares, chosen = np.zeros(combined.shape), np.empty((len(known), 1 + self._contender_count), np.int64)
        fill_shares(ops.learn, known, combined, shares)
        answers: list[Floats2] = [shares, *contenders]
        lines = [(each, start) for each in answers for start in range(0, each.shape[1], combined.shape[1])]
        for column, (each, start) in enumerate(lines):
            fill_likeliest(ops.learn, known, each, start, chosen, column)
        self.classes.weigh_costs(ops.row, shares, known, chosen[:, 0])
        return chosen[:, 0], shares, judge_classes(ops, served.share(shares), served.share(chosen), judged)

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
