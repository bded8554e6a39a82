"""Decodes rows and labels, hands them to the predictor in order, and turns its arrays into messages."""

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from learners.jit import kernel
from learners.ops import Ops
from learners.supervised.classes import spelled
from learners.supervised.encoding import Inputs
from learners.supervised.pending import Pending, Status
from learners.supervised.predictor import Answers, Predictor
from learners.supervised.settings import SupervisedSettings
from state.arrays import Ints
from state.table import ABSENT, Table
from stream.blocks import Block, Coded, Column, Numbered, Same, Shares, distinct, factorized, taken
from stream.decoding.events import Fields
from stream.decoding.rows import ONLY_MODEL, RowDecoder, Rows, row_fields
from stream.decoding.settings import InputSettings
from stream.pipelines import Needs, Reading, Routes, latest_by_key, pending_labels
from stream.pipelines.names import Names
from stream.pipelines.supervised.messages import Choice, Estimate, finding
from stream.pipelines.supervised.schedule import Schedule, planned, schedule_of
from stream.records import LATEST, Clock, Lookups, Outputs, Records

_SPAN = 8192
_SUMMARY_KEYS = 100
_REPEATED = "duplicate", "this id already has a label"
_EXPIRED = "late", "this id's row has expired"
_READINGS = {
    "labels": "Labels learned by the models now held.",
    "recent_rmse": "Root mean square error of recent predictions.",
    "recent_coverage": "Share of recent labels that fell inside the band.",
    "recent_accuracy": "Share of recent predictions that were right.",
    "recent_log_loss": "Mean log loss of recent predictions.",
    "expired": "Rows whose label did not come within label_timeout.",
    "dropped": "Rows forgotten while they awaited a label.",
    "unmatched": "Labels forgotten before their row came.",
}


class PipelineSettings(SupervisedSettings, frozen=True, kw_only=True):
    input: InputSettings = InputSettings()


class Serials(NamedTuple):
    rows: Ints
    findings: Ints


class SupervisedPipeline:
    Settings: ClassVar[type[msgspec.Struct]] = PipelineSettings

    def __init__(self, settings: PipelineSettings) -> None:
        self._settings = settings
        self._keys, shared = Table(settings.max_keys if settings.key else 1), Table.shared()
        self.predictor = Predictor(self._keys, settings)
        self._pending = Pending(self._keys, shared, settings)
        self._names, self._serials = Names(self._keys, shared), self._keys.declare("serials", Serials)
        self._decoder = RowDecoder(settings, settings.input)
        self.tables = {"keys": self._keys, "shared": shared, "pending": self._pending.table}

    def process(self, records: Records, outputs: Outputs, catch_up: bool) -> None:
        for start in range(0, len(records), _SPAN):
            part = records[start : start + _SPAN]
            for rows, models in self._admitted(self._decoder.decode(part, outputs)):
                schedule = schedule_of(rows, models, self._pending)
                refused = [(at, _EXPIRED if why == Status.EXPIRED else _REPEATED) for at, why in schedule.plan.refused]
                outputs.accepted += len(models) - len(refused)
                for event in self._run(schedule, rows, outputs, catch_up):
                    detail = f"the label would be a class past max_classes = {self._settings.max_classes}: not learned"
                    refused.append((event, ("bad_value", detail)))
                outputs.causes.append((part, rows.record[schedule.event[~schedule.learn]]))
                for event, problem in refused:
                    outputs.reject(part, int(rows.record[event]), int(rows.place[event]), *problem)

    def _admitted(self, rows: Rows) -> Iterator[tuple[Rows, Ints]]:
        """Runs of events with their models' rows. An eviction falls just before the event that needs it."""
        while count := len(rows.record):
            if rows.is_row.all() and (found := self._keys.find(rows.keys.values)).max() != ABSENT:
                yield rows, self._keys.use(found[rows.keys.codes])
                return
            keyed = (rows.is_row | self._settings.labels_carry_key).nonzero()[0]
            keys = rows.listed(taken(rows.keys, keyed))
            fitting = self._keys.fitting(keys)
            stop = keyed[fitting] if fitting < len(keys) else count
            models = np.full(stop, ABSENT)
            models[keyed[:fitting]] = admitted = self._keys.admit(keys[:fitting])
            self._names.name_new(admitted, rows.ts_us[keyed[:fitting]])
            if fitting == len(keys):
                yield rows, models
                return
            before = np.arange(count) < stop
            yield rows.where(before), models
            evicted = self._keys.least_used()
            self._pending.forget(evicted.tolist())
            self._keys.evict(evicted)
            rows = rows.where(~before)

    def advance(self, clock: Clock, outputs: Outputs, catch_up: bool) -> None:
        schedule = planned(self._pending.advance(clock.ts_us), bool(self._settings.classes))
        if len(schedule.event):
            # No row is predicted, so any one event can stand for the clock.
            blank = msgspec.json.encode({"ts": 0, self._settings.features[0]: None, self._settings.key or "": 0})
            rows = RowDecoder(self._settings, InputSettings()).decode(Records.of([blank]), Outputs())
            self._run(schedule, rows._replace(ts_us=np.array([clock.ts_us])), outputs, catch_up)

    def _run(self, schedule: Schedule, rows: Rows, outputs: Outputs, catch_up: bool) -> list[int]:
        """Gives the events whose label was one class too many."""
        event, model, learn = schedule.event, schedule.model, schedule.learn
        if not len(event):
            return []
        self._keys.changed[model] = True
        if isinstance(labels := schedule.labels, Coded):
            label, known = self.predictor.classes.number(model, learn, labels.codes, labels.values)
        else:
            label, known = labels, model
        surplus = learn & np.isnan(label)
        weight = np.where(surplus, 0.0, schedule.weight)
        ops = Ops(learn, model, weight, np.where(learn & (weight > 0), label, np.nan), rows.ts_us[event])
        answers = self.predictor.run(ops, Inputs(rows.numbers, rows.tokens), event, schedule.served, known)
        if waiting := [entry for entry in schedule.plan.waiting if entry.status == Status.WAITING]:
            for entry, line in zip(waiting, schedule.served.keep([entry.served for entry in waiting]), strict=True):
                entry.served = line
        self._publish(ops, answers, known, taken(rows.ids, event[~learn]), outputs, catch_up)
        self._report(ops, answers, outputs, catch_up)
        return list(event[surplus].tolist())

    def _publish(
        self, ops: Ops, answers: Answers, known: Ints, event_ids: Column, outputs: Outputs, catch_up: bool
    ) -> None:
        asked = (~ops.learn).nonzero()[0]
        if not len(asked):
            return
        models, serials = ops.row[asked], np.empty(len(asked), np.int64)
        _count(self._serials.arrays.rows, models, serials)
        keys, prefixes = self._names.columns(models, ["row"])
        columns: list[Column] = [
            Numbered(prefixes, serials),
            ops.ts_us[asked],
            keys if self._settings.key else Same(None),
            event_ids,
            Same(catch_up),
            answers.labels[asked] >= self._settings.ready_after,
        ]
        predictions, detail = answers.prediction[asked], answers.detail.take(asked, axis=0)
        if self._settings.classes:
            codes, rows = distinct(models)
            places, distinct_classes = factorized([tuple(self.predictor.classes.of(row)) for row in rows.tolist()])
            codes, (classes, titles) = places[codes], zip(*map(spelled, distinct_classes), strict=True)
            # Each model's classes follow a None, which is its answer before it knows any.
            choices = [each for own in classes for each in (None, *own)]
            starts = np.array([*accumulate((len(own) + 1 for own in classes), initial=1)])
            columns += Coded(starts[codes] + predictions, choices), Shares(Coded(codes, titles), known[asked], detail)
        else:
            columns += predictions, detail[:, 0], detail[:, 1]
        outputs.blocks.append(Block(Choice if self._settings.classes else Estimate, len(asked), keys, columns))

    def _report(self, ops: Ops, answers: Answers, outputs: Outputs, catch_up: bool) -> None:
        for op, fields in answers.findings:
            row = int(ops.row[op])
            key = str(self._keys.keys[row])
            self._serials.arrays.findings[row] += 1
            name = f"{self._names.prefix(row, fields['type'])}{self._serials.arrays.findings[row]}"
            shown = key if self._settings.key else None
            outputs.drift.append(finding(id=name, ts_us=int(ops.ts_us[op]), key=shown, catch_up=catch_up, **fields))
            outputs.drift_keys.append(key)
            if "watching" in fields:
                outputs.alarms[fields["watching"]] += 1

    def erase(self, key: str) -> None:
        """Forget a key's model and its pending rows, and any pending row with this id."""
        self._pending.forget(self._keys.find([key]).tolist() if key in self._keys.rows else (), key)
        if key in self._keys.rows:
            self._names.note_erasure(key)
            self._keys.erase(key)

    def lookups(self, outputs: Outputs) -> Lookups:
        return {LATEST: latest_by_key(self._keys, outputs.prediction_keys, outputs.predictions)}

    @classmethod
    def needs(cls, settings: PipelineSettings) -> Needs:
        """A label that names only its id can find its row only if one task holds them all."""
        spread = settings.labels_carry_key
        return Needs(merged=not spread, spread=spread, clocks=settings.timed_out_by_clock)

    @classmethod
    def fields(cls, settings: PipelineSettings) -> Fields:
        return row_fields(settings)

    def readings(self) -> list[Reading]:
        figures = self.predictor.scores.pooled(self._keys.live_rows()) | self._pending.figures()
        return [pending_labels(figures.get("waiting") or 0)] + [
            Reading(f"supervised_{name.removeprefix('recent_')}", words, {}, figures[name])
            for name, words in _READINGS.items()
            if figures.get(name) is not None
        ]

    def summary(self) -> dict[str, Any]:
        """Scores of all models pooled, and of the first few keys by name."""
        scores = self.predictor.scores
        summary = scores.pooled(self._keys.live_rows()) | {"pending": self._pending.figures()}
        if self._settings.key:
            listed = {key: scores.pooled(self._keys.find([key])) for key in sorted(self._keys.rows)[:_SUMMARY_KEYS]}
            summary |= {"keys": len(self._keys), "evictions": self._keys.evictions, "by_key": listed}
        return summary

    def explain(self, key: str) -> dict[str, Any]:
        return self.predictor.describe(self._keys.rows[key])

    def understand(self, records: Records, outputs: Outputs) -> list[dict[str, Any]]:
        settings, rows, events = self._settings, self._decoder.decode(records, outputs), []
        named = zip(*map(rows.listed, (rows.labels, rows.keys, rows.ids)), strict=True)
        for at, (label, key, event_id) in enumerate(named):
            event = {"ts_us": int(rows.ts_us[at])} if rows.ts_us[at] else {}
            cells = zip(settings.columns, rows.numbers[at].tolist(), rows.tokens[at], strict=False)
            features = {name: "category" if token else None if math.isnan(n) else n for name, n, token in cells}
            label = msgspec.json.decode(label) if settings.classes else None if math.isnan(label) else label
            row = {"key": key if settings.key else None, "features": features} if rows.is_row[at] else {}
            events.append(event | {"id": event_id, **row, "label": label})
        return events

    def route(self, records: Records, outputs: Outputs) -> Routes:
        rows = self._decoder.decode(records, outputs)
        record_us = 1000 * np.maximum(np.array(records.times_ms, np.int64)[rows.record], 0)
        keys = rows.listed(rows.keys if self._settings.labels_carry_key else Same(ONLY_MODEL))
        return Routes(rows.record, rows.place, np.where(rows.ts_us != 0, rows.ts_us, record_us), keys)

    @classmethod
    def warm_up(cls, settings: PipelineSettings) -> None:
        row = dict.fromkeys(filter(None, (*settings.features, settings.label, settings.key, "ts")), 1)
        pipeline = cls(msgspec.structs.replace(settings, input=InputSettings()))
        pipeline.process(Records.of([msgspec.json.encode(row)] * 2), Outputs(), False)


@kernel
def _count(counts: Ints, rows: Ints, serials: Ints) -> None:
    for line in range(len(rows)):
        counts[rows[line]] += 1
        serials[line] = counts[rows[line]]
