"""What a replay of the `risk` pipeline shows."""

import math
from itertools import groupby
from operator import attrgetter
from typing import cast

import numpy as np

from learners.trading import Simulator
from learners.trading.book import Prices
from learners.trading.periods import Periods, with_room
from learners.trading.simulator import Symbols
from stream.pipelines import Pipeline
from stream.pipelines.risk.messages import PortfolioRecord, Risk
from stream.pipelines.risk.pipeline import PipelineSettings, RiskPipeline
from stream.records import Outputs, Records
from stream.report.alarms import AlarmLog
from stream.report.markets.accounts import account_parts, own_trade_parts, own_trades, samples_apart
from stream.report.markets.betas import BetaByMove
from stream.report.markets.portfolio import against_equal_weights
from stream.report.markets.sampling import Thinned
from stream.report.page import Chart, Grid, Heatmap, Options, Page, Series, Verdict

_NUMBERS = attrgetter("ready", "weight", "log_return", "return_bars", "price", "spread", "beta", "large_move_beta")
_SYMBOL = np.dtype(
    [("level", np.float64), ("beta", np.float64), ("large_move_beta", np.float64), ("seen", bool), ("ready", bool)]
)
_RULE = "Each bar's weights are filled at the next bar's close. Equal weights are traded in the same way."


class RiskObserver:
    def __init__(self, pipeline: Pipeline, settings: object, options: Options) -> None:
        assert isinstance(pipeline, RiskPipeline)
        assert isinstance(settings, PipelineSettings)
        self._pipeline, self._market, self._options = pipeline, settings.market, options
        self._portfolio, self._equal = (Simulator("portfolio", options.fee_bps, options.holdout_us) for _ in range(2))
        self._own = own_trades(options, settings.input)
        self._symbols = self._own.symbols if self._own else Symbols()
        self._latest = np.zeros(0, _SYMBOL)
        self._invested_bars = self._fully_invested_bars = 0
        self._betas, self._alarms = BetaByMove(), AlarmLog()
        self._breaches, self._losses = Periods(2, options.holdout_us), Thinned(2)
        self._value_at_risk: float | None = None

    def see(self, records: Records, outputs: Outputs) -> None:
        for _, bar in groupby(cast(list[Risk], outputs.predictions), attrgetter("ts_us")):
            self._see_bar(list(bar))
        self._alarms.see(outputs)
        for record in outputs.drift:
            if isinstance(record, PortfolioRecord):
                if record.breach is not None:
                    ts_us, figures = np.array([record.ts_us]), [[record.realised_return, self._value_at_risk]]
                    self._breaches.add(ts_us, np.array([[1.0, record.breach]]))
                    self._losses.add(ts_us, 100 * np.array(figures, np.float64))
                self._value_at_risk = record.value_at_risk

    def _see_bar(self, bar: list[Risk]) -> None:
        ready, weight, change, span, price, spread, beta, large = np.array(list(map(_NUMBERS, bar)), np.float64).T
        symbol = self._symbols.number([each.symbol for each in bar])
        self._latest = with_room(self._latest, symbol)
        latest = self._latest[symbol]
        tradable = np.array([each.symbol != self._market for each in bar])
        if math.isfinite(market := bar[0].market_return):
            in_step = np.where(latest["ready"] & tradable & (span == 1), change, np.nan)
            self._betas.add(market, in_step, latest["beta"], latest["large_move_beta"])
        priced = (price > 0) & ((span > 0) | ~latest["seen"])
        latest["level"] += np.nan_to_num(change)
        latest["seen"] |= priced
        latest["ready"], latest["beta"], latest["large_move_beta"] = ready, beta, large
        self._latest[symbol] = latest

        ts_us = np.full(len(bar), bar[0].ts_us)
        prices = Prices(symbol[priced], ts_us[priced], price[priced], np.fmax(spread[priced], 0.0))
        if self._own:
            self._own.trade(prices)
        weight = np.nan_to_num(weight)
        if weight.any():
            self._invested_bars += 1
            self._fully_invested_bars += abs(weight.sum() - 1) < 0.05
        if self._invested_bars:
            eligible = tradable & ((ready > 0) | (weight != 0))
            # Summed returns stand in for the price, so that a split is no loss.
            prices = prices._replace(mid=np.exp(latest["level"][priced]))
            for account, weights in ((self._portfolio, weight), (self._equal, eligible / max(eligible.sum(), 1))):
                account.trade(prices, np.full(len(prices.mid), np.nan))
                account.order(symbol[tradable], ts_us[tradable], weights[tradable])

    def page(self) -> Page:
        curves = {
            "portfolio": self._portfolio.strategy(),
            "equal weights": self._equal.strategy(),
            "buy and hold": self._equal.buy_and_hold(),
        }
        parts: list[Chart | Heatmap | Grid] = [
            *account_parts("Simulated portfolio", _RULE, curves, self._options),
            *own_trade_parts(self._own, self._options),
            *self._value_at_risk_parts(),
            *self._correlation_map(),
            self._betas.chart(),
            self._alarms.chart(),
        ]
        return Page(self._verdict(), parts)

    def _verdict(self) -> Verdict:
        own, equal, holdout_us = self._portfolio.strategy(), self._equal.strategy(), self._options.holdout_us
        *_, judged = samples_apart(own.ts_us, holdout_us).values()
        fully_invested = self._fully_invested_bars > 0.9 * self._invested_bars
        where = "" if holdout_us is None else " out of sample"
        return against_equal_weights(own.returns()[judged], equal.returns()[judged], fully_invested, where)

    def _value_at_risk_parts(self) -> list[Chart | Grid]:
        ts_us, sums = self._breaches.read()
        rows = []
        for name, span in samples_apart(ts_us, self._options.holdout_us).items():
            bars, breaches = map(int, sums[span].sum(axis=0))
            rows.append((name, bars, breaches, 100 * breaches / bars if bars else None))
        times, (realised, limit) = self._losses.ts_us, self._losses.values.T
        series = [Series("return", times, realised, "points"), Series("value at risk", times, -limit)]
        caption = f"{len(times):,} of {self._losses.seen:,} bars. A point below the line is a breach."
        return [
            Chart("Value at risk", caption, series, y_label="%"),
            Grid("Breaches", "Bars that lost more than the value at risk.", ["Part", "Bars", "Breaches", "%"], rows),
        ]

    def _correlation_map(self) -> list[Heatmap]:
        names, sectors, matrix = self._pipeline.correlation_map()
        if len(names) < 2:
            return []
        order = sectors.argsort(kind="stable")
        borders = (np.flatnonzero(np.diff(sectors[order])) + 1).tolist()
        caption = f"{len(names):,} symbols in {len(borders) + 1} groups, as of the last bar."
        ordered = [names[place] for place in order]
        return [Heatmap("Correlations by sector", caption, matrix[np.ix_(order, order)], ordered, borders)]
