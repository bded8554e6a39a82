"""Decodes ticks, hands them to the forecaster, and turns its arrays into messages."""

from collections.abc import Iterable
from itertools import pairwise
from operator import attrgetter
from typing import Any, ClassVar

import msgspec
import numpy as np

from learners.market.forecaster import Batch, Forecaster
from learners.market.samples import DUPLICATE, VERDICTS, TickColumns
from learners.market.settings import ForecastSettings
from state.arrays import AnyArray, Ints
from stream.blocks import Block, Coded, Column, Numbered, Same, taken
from stream.decoding.events import Fields
from stream.decoding.settings import InputSettings
from stream.decoding.ticks import TICK_FIELDS, TickDecoder, Ticks
from stream.pipelines import Needs, Reading, Routes, latest_by_key, pending_labels
from stream.pipelines.forecast.messages import Alarm, Forecast, drift_record
from stream.pipelines.hygiene import REJECTIONS, Hygiene
from stream.pipelines.names import Names
from stream.records import LATEST, Clock, Lookups, Outputs, Records

_COLUMNS = attrgetter(*TickColumns._fields)
_SPAN = 4096  # Ticks that go through the stages together: few enough that their arrays stay in the CPU's cache.
_DECODED = 4 * _SPAN
_SUMMARY_KEYS = 100
_READINGS = {
    "recent_rmse": ("forecast_rmse", "Root mean square error of recent forecasts."),
    "recent_skill": ("forecast_skill", "R squared of recent forecasts against the zero forecast."),
    "recent_coverage": ("forecast_coverage", "Share of recent outcomes that fell inside the band."),
    "pnl": ("forecast_pnl", "Sum of demeaned forecast times demeaned outcome."),
    "labels": ("forecast_labels", "Labels learned by the keys now held."),
}


class PipelineSettings(ForecastSettings, frozen=True, kw_only=True):
    input: InputSettings = InputSettings()


class ForecastPipeline:
    Settings: ClassVar[type[msgspec.Struct]] = PipelineSettings

    def __init__(self, settings: PipelineSettings) -> None:
        self.forecaster = Forecaster(settings)
        self._keys = self.forecaster.table
        self.tables = {"keys": self._keys, "shared": self.forecaster.shared}
        self._names = Names(self._keys, self.tables["shared"])
        self._decoder = TickDecoder(settings.input)
        self._hygiene = Hygiene(self.forecaster.gate)
        self._per_tick = settings.bar is None

    def process(self, records: Records, outputs: Outputs, catch_up: bool) -> None:
        earlier = len(outputs.rejected)
        for first, end in _even_spans(len(records), _DECODED):
            some = records[first:end] if len(records) > _DECODED else records
            ticks = self._decoder.decode(some, outputs)
            for start, stop in _even_spans(len(ticks), _SPAN):
                for fitting, rows in self._keys.admit_in_spans(ticks.symbol[start:stop]):
                    self._learn(
                        some, ticks, slice(start + fitting.start, start + fitting.stop), rows, outputs, catch_up
                    )
        if len(outputs.rejected) > earlier:
            self._hygiene.count_rejections(outputs.rejected[earlier:])

    def _learn(self, records: Records, ticks: Ticks, span: slice, rows: Ints, outputs: Outputs, catch_up: bool) -> None:
        columns = TickColumns(*_COLUMNS(ticks)).part(span)
        self._names.name_new(rows, columns.ts_us)
        batch, verdicts = self.forecaster.run(rows, columns, ticks.split[span])
        rejected = (verdicts >= DUPLICATE).nonzero()[0].tolist()
        for place in rejected:
            tick = span.start + place
            outputs.reject(records, int(ticks.record[tick]), int(ticks.index[tick]), *REJECTIONS[verdicts[place]])
        outputs.accepted += len(rows) - len(rejected)
        event_ids = taken(ticks.event_id[span], batch.samples["tick"]) if rejected else ticks.event_id[span]
        self._publish(batch, event_ids if self._per_tick else Same(None), outputs, catch_up)
        outputs.causes.append((records, ticks.record[span][batch.samples["tick"]].repeat(len(batch.answers))))

    def advance(self, clock: Clock, outputs: Outputs, catch_up: bool) -> None:
        self._publish(self.forecaster.advance(clock.ts_us, clock.final), Same(None), outputs, catch_up)

    def _publish(self, batch: Batch, event_ids: Column, outputs: Outputs, catch_up: bool) -> None:
        if len(batch.samples):
            outputs.blocks.append(self._block(batch, event_ids, catch_up))
            if not self._per_tick:
                self._hygiene.count_bars(map(VERDICTS.__getitem__, batch.samples["verdict"].tolist()))
        for row, ts_us, finding in batch.findings:
            record = drift_record(
                id=self._names.prefix(row, finding.horizon) + finding.name,
                ts_us=ts_us,
                symbol=self._keys.keys[row],
                horizon=finding.horizon,
                catch_up=catch_up,
                **finding.fields,
            )
            outputs.drift.append(record)
            outputs.drift_keys.append(record.symbol)
            if isinstance(record, Alarm):
                outputs.alarms[record.watching] += 1

    def _block(self, batch: Batch, ids: Column, catch_up: bool) -> Block:
        """Each sample's horizons follow each other."""
        samples, names = batch.samples, [horizon.name for horizon in self.forecaster.horizons]
        symbols, prefixes = self._names.columns(samples["row"], names)
        horizon: Column = Same(names[0])
        answers: Iterable[AnyArray] = batch.answers[0]
        if len(names) > 1:
            lines, places = np.divmod(np.arange(len(samples) * len(names)), len(names))
            samples, horizon, ids = samples[lines], Coded(places, names), taken(ids, lines)
            answers = [np.column_stack(field).ravel() for field in zip(*batch.answers, strict=True)]
        heading = Numbered(prefixes, samples["serial"]), samples["ts_us"], symbols, horizon
        flags = Coded(samples["verdict"], VERDICTS), samples["after_gap"] > 0
        return Block(Forecast, len(samples), symbols, [*heading, *answers, *flags, ids, Same(catch_up)])

    def erase(self, key: str) -> None:
        if key in self._keys.rows:
            self._names.note_erasure(key)
        self.forecaster.erase(key)

    def lookups(self, outputs: Outputs) -> Lookups:
        """`latest` has the first horizon, and `latest:HORIZON` each other one."""
        names = [LATEST, *(f"{LATEST}:{horizon.name}" for horizon in self.forecaster.horizons[1:])]
        keys, step = outputs.prediction_keys, len(names)
        return {
            name: latest_by_key(self._keys, keys[place::step], outputs.predictions[place::step])
            for place, name in enumerate(names)
        }

    @classmethod
    def needs(cls, settings: PipelineSettings) -> Needs:
        timed = bool(settings.bar) or any(isinstance(name, str) for name in settings.horizons())
        if settings.related:
            return Needs(merged=True, spread=False, clocks=timed)
        return Needs(clocks=timed, key_table="keys")

    @classmethod
    def fields(cls, settings: PipelineSettings) -> Fields:
        return TICK_FIELDS

    def readings(self) -> list[Reading]:
        rows = self._keys.live_rows()
        waiting = sum(int(horizon.labels.waiting(rows).sum()) for horizon in self.forecaster.horizons)
        return [pending_labels(waiting), *self._hygiene.readings()] + [
            Reading(*_READINGS[figure], {"horizon": horizon}, value)
            for horizon, scores in self._pooled().items()
            for figure, value in scores.items()
            if figure in _READINGS and value is not None
        ]

    def summary(self) -> dict[str, Any]:
        """Scores of all symbols pooled, and of the first few by name."""
        listed = sorted(self._keys.rows)[:_SUMMARY_KEYS]
        scores = {str(each.name): each.scorecard.scores(self._keys.find(listed)) for each in self.forecaster.horizons}
        return {
            "symbols": len(self._keys),
            "evictions": self._keys.evictions,
            "hygiene": self._hygiene.summary(),
            "horizons": self._pooled(),
            "by_symbol": {
                symbol: {horizon: figures.record(place) for horizon, figures in scores.items()}
                for place, symbol in enumerate(listed)
            },
        }

    def _pooled(self) -> dict[str, dict[str, float | None]]:
        return {str(each.name): each.scorecard.pooled().record() for each in self.forecaster.horizons}

    def explain(self, key: str) -> dict[str, Any]:
        return self.forecaster.describe(key)

    def understand(self, records: Records, outputs: Outputs) -> list[dict[str, Any]]:
        return self._decoder.understand(records, outputs)

    def route(self, records: Records, outputs: Outputs) -> Routes:
        ticks = self._decoder.decode(records, outputs)
        return Routes(ticks.record, ticks.index, ticks.ts_us, ticks.symbol)

    @classmethod
    def warm_up(cls, settings: PipelineSettings) -> None:
        pipeline = cls(msgspec.structs.replace(settings, input=InputSettings()))
        pipeline.process(Records.of([b'{"ts":1700000000,"symbol":"X","price":1,"id":1}']), Outputs(), False)
        pipeline.advance(Clock(0), Outputs(), False)


def _even_spans(count: int, longest: int) -> Iterable[tuple[int, int]]:
    parts = max(1, -(-count // longest))
    return pairwise([count * part // parts for part in range(parts + 1)])
