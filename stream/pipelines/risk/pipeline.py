"""Decodes ticks, hands them to the risk model, and turns its closed bars into messages."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any, ClassVar

import msgspec
import numpy as np

from learners.market.samples import DUPLICATE, TickColumns
from learners.risk.bars import AHEAD, CLOSED
from learners.risk.model import ClosedBars, RiskModel
from learners.risk.returns import SUSPECTS
from learners.risk.settings import RiskSettings
from state.arrays import Floats2, Ints
from state.columns import Objects
from stream.blocks import Block, Coded, Column, Numbered, Same, distinct
from stream.decoding.events import Fields
from stream.decoding.settings import InputSettings
from stream.decoding.ticks import SIGNALLED_TICK_FIELDS, TickDecoder, Ticks
from stream.pipelines import Needs, Reading, Routes, latest_by_key
from stream.pipelines.hygiene import REJECTIONS, Hygiene
from stream.pipelines.risk.messages import Alarm, PortfolioRecord, Risk
from stream.records import LATEST, Clock, Lookups, Outputs, Records

_COLUMNS = attrgetter(*TickColumns._fields)
_SPAN, _SPAN_WHEN_FULL = 16_384, 1024
_SUMMARY_KEYS = 100
_UNIVERSE_KEY = "portfolio"
_REJECTIONS = REJECTIONS | {
    CLOSED: ("late", "its bar has closed; sort a file by time, or raise `lateness` for a feed that runs behind"),
    AHEAD: ("bad_time", "this symbol's clock has run far ahead of the other symbols'"),
}
_READINGS = {
    "volatility": "Predicted standard deviation of the portfolio's return over the next bar.",
    "value_at_risk": "The portfolio's value at risk over the next bar.",
    "expected_shortfall": "The portfolio's mean loss beyond its value at risk.",
    "breaches": "Bars in which the portfolio lost more than its value at risk.",
    "bars": "Bars in which the value at risk was put to the test.",
    "mean_correlation": "Mean correlation between the symbols.",
}


class PipelineSettings(RiskSettings, frozen=True, kw_only=True):
    input: InputSettings = InputSettings()


class RiskPipeline:
    Settings: ClassVar[type[msgspec.Struct]] = PipelineSettings

    def __init__(self, settings: PipelineSettings) -> None:
        self.model, self._market = RiskModel(settings), settings.market
        self._symbols = self.model.symbols
        self.tables = {"symbols": self._symbols, "shared": self.model.shared}
        self._figures = self.model.shared.add("latest_figures", Objects[bytes](bytes, bytes, 500))
        self._hygiene = Hygiene(self.model.gate)
        self._decoder = TickDecoder(settings.input, signals=True)

    def process(self, records: Records, outputs: Outputs, catch_up: bool) -> None:
        earlier = len(outputs.rejected)
        ticks = self._decoder.decode(records, outputs)
        start, reach = 0, _SPAN
        while start < len(ticks):
            span = slice(start, start + self._symbols.fitting(ticks.symbol[start : start + reach]))
            reach = _SPAN if span.stop == start + reach else _SPAN_WHEN_FULL
            if span.stop > start:
                self._learn(records, ticks, span, outputs, catch_up)
                start = span.stop
            elif not self.model.make_room(ticks.symbol[start]):
                detail = f"the universe already holds `max_symbols` = {self._symbols.limit:,} symbols"
                outputs.reject(records, int(ticks.record[start]), int(ticks.index[start]), "too_many_symbols", detail)
                start += 1
        self._hygiene.count_rejections(outputs.rejected[earlier:])

    def _learn(self, records: Records, ticks: Ticks, span: slice, outputs: Outputs, catch_up: bool) -> None:
        rows = self._symbols.admit(ticks.symbol[span])
        columns = TickColumns(*_COLUMNS(ticks)).part(span)
        closed, verdicts = self.model.run(rows, columns, ticks.signal[span], ticks.split[span])
        rejected = verdicts >= DUPLICATE
        for record, index, verdict in zip(
            ticks.record[span][rejected], ticks.index[span][rejected], verdicts[rejected], strict=True
        ):
            outputs.reject(records, int(record), int(index), *_REJECTIONS[verdict])
        outputs.accepted += len(rows) - int(rejected.sum())
        self._publish(closed, outputs, catch_up)
        for each in closed:
            _, closers, sizes = zip(*each.bars, strict=True)
            outputs.causes.append((records, ticks.record[span].take(closers).repeat(sizes)))

    def advance(self, clock: Clock, outputs: Outputs, catch_up: bool) -> None:
        self._publish(self.model.advance(clock.ts_us, clock.final), outputs, catch_up)

    def _publish(self, closed: Iterable[ClosedBars], outputs: Outputs, catch_up: bool) -> None:
        for each in closed:
            outputs.blocks.append(self._block(each, catch_up))
            suspect = each.lines["suspect"]
            self._hygiene.count_bars(map(SUSPECTS.__getitem__, suspect[suspect > 0].tolist()))
            self._publish_drift(each, outputs, catch_up)

    def _block(self, closed: ClosedBars, catch_up: bool) -> Block:
        lines, latest, (ends_us, _, sizes) = closed.lines, closed.latest, zip(*closed.bars, strict=True)
        codes, rows = distinct(lines["row"])
        names = [self._symbols.keys[row] for row in rows.tolist()]
        symbols, ts_us = Coded(codes, names), np.repeat(ends_us, sizes)
        sector_codes, sectors = distinct(latest.sector)
        columns: list[Column] = [
            *(Numbered(Coded(codes, [f"{name}:" for name in names]), ts_us), ts_us, symbols, closed.ready),
            *(latest.volatility, latest.beta, latest.large_move_beta),
            Coded(sector_codes, [sector if sector >= 0 else None for sector in sectors.tolist()]),
            *(latest.weight, lines["change"], lines["span"], closed.market_return, lines["price"], lines["spread"]),
            *(lines["traded_value"], lines["price_impact"], closed.position_cap),
            *(Coded(lines["suspect"], SUSPECTS), lines["after_gap"], Same(catch_up)),
        ]
        return Block(Risk, len(lines), symbols, columns)

    def _publish_drift(self, closed: ClosedBars, outputs: Outputs, catch_up: bool) -> None:
        shifts = {place: list(group) for place, group in groupby(closed.shifts, attrgetter("bar"))}
        for place, ((end_us, _, _), figures) in enumerate(zip(closed.bars, closed.portfolios, strict=True)):
            for _, row, watching, before, after in shifts.get(place, ()):
                symbol = None if row is None else self._symbols.keys[row]
                name, change = f"{symbol or ''}:{end_us}:{watching}", "up" if after > before else "down"
                outputs.drift.append(Alarm(name, end_us, catch_up, symbol, watching, change, before, after))
                outputs.drift_keys.append(symbol or _UNIVERSE_KEY)
                outputs.alarms[watching] += 1
            if figures:
                outputs.drift.append(PortfolioRecord(f":{end_us}:portfolio", end_us, catch_up, **figures))
                outputs.drift_keys.append(_UNIVERSE_KEY)
        if last := next(filter(None, reversed(closed.portfolios)), None):
            self._figures.values[0] = msgspec.json.encode(last)

    def erase(self, key: str) -> None:
        self.model.erase(key)

    def lookups(self, outputs: Outputs) -> Lookups:
        return {LATEST: latest_by_key(self._symbols, outputs.prediction_keys, outputs.predictions)}

    @classmethod
    def needs(cls, settings: PipelineSettings) -> Needs:
        return Needs(merged=True, spread=False, clocks=True)

    @classmethod
    def fields(cls, settings: PipelineSettings) -> Fields:
        return SIGNALLED_TICK_FIELDS

    def readings(self) -> list[Reading]:
        figures = self._portfolio()
        symbols = Reading("risk_symbols", "Symbols in the universe.", {}, len(self.model.universe()))
        return [symbols, *self._hygiene.readings()] + [
            Reading(f"risk_{name}", meaning, {}, figures[name])
            for name, meaning in _READINGS.items()
            if figures.get(name) is not None
        ]

    def summary(self) -> dict[str, Any]:
        """The portfolio's latest figures, and those of the first few symbols by name."""
        universe = self.model.universe()
        return {
            "symbols": len(universe),
            "evictions": self._symbols.evictions,
            "bars": self.model.bars.closed,
            "hygiene": self._hygiene.summary(),
            "market": self._market,
            "market_found": self._market is None or self._market in universe,
            "portfolio": self._portfolio(),
            "by_symbol": {symbol: self.explain(symbol) for symbol in universe[:_SUMMARY_KEYS]},
        }

    def _portfolio(self) -> dict[str, Any]:
        return msgspec.json.decode(self._figures.values[0] or b"{}", type=dict[str, Any])

    def correlation_map(self) -> tuple[list[str], Ints, Floats2]:
        """The universe by name, without the market: each symbol's sector, and their correlations."""
        return self.model.correlation_map()

    def explain(self, key: str) -> dict[str, Any]:
        return self.model.describe(key)

    def understand(self, records: Records, outputs: Outputs) -> list[dict[str, Any]]:
        return self._decoder.understand(records, outputs)

    def route(self, records: Records, outputs: Outputs) -> Routes:
        ticks = self._decoder.decode(records, outputs)
        return Routes(ticks.record, ticks.index, ticks.ts_us, ticks.symbol)

    @classmethod
    def warm_up(cls, settings: PipelineSettings) -> None:
        pipeline = cls(msgspec.structs.replace(settings, input=InputSettings(), bar="1d", lateness="1s"))
        ticks = [
            {"ts": 1_700_000_000 + 86_400 * day, "symbol": symbol, "price": 100 + day * step % 7, "id": day}
            for day in range(40)
            for step, symbol in enumerate((settings.market or "W", "X", "Y", "Z"), 1)
        ]
        pipeline.process(Records.of(list(map(msgspec.json.encode, ticks))), Outputs(), False)
        pipeline.advance(Clock(0, final=True), Outputs(), False)
