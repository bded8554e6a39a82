"""What a replay of the `forecast` pipeline shows."""

from collections import Counter

import msgspec

from learners.market.forecaster import Batch
from learners.market.samples import Samples
from learners.models import resolve_models
from state.arrays import Floats
from stream.pipelines import Pipeline
from stream.pipelines.forecast.messages import Report
from stream.pipelines.forecast.pipeline import ForecastPipeline, PipelineSettings
from stream.records import Outputs, Records
from stream.report.alarms import AlarmLog
from stream.report.markets.accounts import samples_apart
from stream.report.markets.coefficients import Coefficients, sign_changes
from stream.report.markets.returns import Returns
from stream.report.markets.sampling import coarser
from stream.report.markets.scores import COVERED, LABELS, PNL, HorizonScores
from stream.report.markets.skill import Candidate, ranking, verdict
from stream.report.markets.trading import ForecastTrading
from stream.report.page import Chart, Grid, Options, Page, Series

_HORIZONS_WITH_PATHS = 4


class ForecastObserver:
    def __init__(self, pipeline: Pipeline, settings: object, options: Options) -> None:
        assert isinstance(pipeline, ForecastPipeline)
        assert isinstance(settings, PipelineSettings)
        self._settings, self._holdout_us = settings, options.holdout_us
        self._table = pipeline.forecaster.table
        self._scores, self._coefficients = dict[str, HorizonScores](), dict[str, Coefficients]()
        for horizon in pipeline.forecaster.horizons:
            name, forecasters = str(horizon.name), 1 + len(settings.models)
            self._scores[name] = HorizonScores(
                forecasters, horizon.labels.slots, settings.ready_after, self._holdout_us
            )
            self._coefficients[name] = Coefficients(name, settings.feature_names())
            horizon.listener = self._scores[name].hear
        self._trading, self._returns, self._alarms = ForecastTrading(settings, options), Returns(), AlarmLog()
        pipeline.forecaster.listener = self._hear

    def _hear(self, batch: Batch, ticks: Samples, price: Floats) -> None:
        self._returns.add(batch.samples, self._table.keys)
        self._trading.add(batch, ticks, price, self._table.keys)

    def see(self, records: Records, outputs: Outputs) -> None:
        self._alarms.see(outputs)
        for record in outputs.drift:
            if isinstance(record, Report):
                self._coefficients[str(record.horizon)].add(record)

    def page(self) -> Page:
        candidates = [
            Candidate(model, horizon, place, *scores.periods.read(), scores.separate_labels())
            for horizon, scores in self._scores.items()
            for place, model in _forecasters(self._settings).items()
        ]
        served = [each for each in candidates if each.place == 0]
        coefficients = list(self._coefficients.values())
        return Page(
            verdict(candidates, self._holdout_us),
            [
                self._pnl(served),
                self._figures(served),
                *self._trading.parts(),
                ranking(candidates, self._holdout_us),
                *self._returns.charts(),
                self._coverage(served),
                self._alarms.chart(),
                *(chart for each in coefficients[:_HORIZONS_WITH_PATHS] for chart in each.charts()),
                sign_changes(coefficients),
            ],
        )

    def _pnl(self, served: list[Candidate]) -> Chart:
        return Chart(
            "Cumulative PnL of the forecast",
            "Demeaned forecast times demeaned outcome, summed over symbols, before costs. Skill climbs steadily; "
            "luck wanders or comes in one jump. Marks are drift alarms on the error.",
            [Series(f"horizon {each.horizon}", each.ts_us, 1e8 * each.sums[:, PNL].cumsum()) for each in served],
            y_label="squared basis points",
            levels=[0],
            alarms=self._alarms.times("error"),
        )

    def _figures(self, served: list[Candidate]) -> Grid:
        rows = []
        for each in served:
            for name, span in samples_apart(each.ts_us, self._holdout_us).items():
                part = each._replace(ts_us=each.ts_us[span], sums=each.sums[span])
                labels = int(part.sums[:, LABELS].sum())
                coverage = 100 * float(part.sums[:, COVERED].sum()) / labels if labels else None
                rows.append((each.horizon, name, labels, part.r_squared(), part.correlation(), coverage))
        header = ["Horizon", "Part", "Labels", "R² against zero", "Correlation", "Band coverage, %"]
        return Grid("The published forecast", "Ready forecasts only, each made before its outcome.", header, rows)

    def _coverage(self, served: list[Candidate]) -> Chart:
        series = []
        for each in served:
            ts_us, sums = coarser(each.ts_us, each.sums, 50)
            series.append(Series(f"horizon {each.horizon}", ts_us, 100 * sums[:, COVERED] / sums[:, LABELS]))
        caption = "The share of outcomes inside the band, beside its aim."
        return Chart("Band coverage", caption, series, y_label="%", levels=[100 * self._settings.coverage])


def _forecasters(settings: PipelineSettings) -> dict[int, str]:
    """Names by place among the predictions. The zero forecast is the baseline, and no candidate."""
    models = resolve_models(settings.models)
    if len(models) == 1:
        return {0: models[0].kind}
    kinds, names = Counter(model.kind for model in models), {0: "the blend"}
    for place, model in enumerate(models, 1):
        siblings = [other for other in models if other.kind == model.kind]
        differing = [
            f"{field} = {value}"
            for field, value in msgspec.structs.asdict(model).items()
            if any(getattr(other, field) != value for other in siblings)
        ]
        if model.kind != "zero":
            names[place] = f"{model.kind} ({', '.join(differing) or place})" if kinds[model.kind] > 1 else model.kind
    return names
