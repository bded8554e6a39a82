"""The report of a `recommend` pipeline."""

import numpy as np

from learners.recommend.catalog import TOUCH, Interactions
from learners.recommend.ranking import Ranked
from learners.recommend.ratings import PARTS
from state.arrays import Floats2
from stream.pipelines.recommend import RecommendPipeline
from stream.pipelines.recommend.messages import Report
from stream.records import Outputs, Records
from stream.report.alarms import AlarmLog
from stream.report.contest import HIT_RATE, RMSE, Contest
from stream.report.evidence import Trace
from stream.report.page import Chart, Options, Page, Series, Verdict

_SHOWN_WEIGHTS = 8


class RecommendObserver:
    def __init__(self, pipeline: RecommendPipeline, settings: object, options: Options) -> None:
        self._lists = Contest(HIT_RATE, ["blend", "trending"], ["trending"], options.holdout_us)
        self._ratings = Contest(RMSE, ["blend", *PARTS], ["biases"], options.holdout_us)
        self._alarms, self._reach = AlarmLog(), Trace(2)
        self._sources: list[str] = []
        self._weights = Trace(0)
        pipeline.model.listener = self._hear

    def _hear(self, events: Interactions, ranked: Ranked, ratings: Floats2) -> None:
        scored, rated = (events.kind == TOUCH) & (ranked.rank >= 0), events.kind == TOUCH
        self._lists.add(events.ts_us[scored], 1.0 * (np.column_stack([ranked.rank, ranked.trending_rank])[scored] <= 0))
        self._ratings.add(events.ts_us[rated], (ratings - events.rating[:, None])[rated] ** 2)

    def see(self, records: Records, outputs: Outputs) -> None:
        self._alarms.see(outputs)
        for report in outputs.drift:
            if isinstance(report, Report):
                if not self._sources:
                    self._sources, self._weights = list(report.ranking_weights), Trace(len(report.ranking_weights))
                ts_us = np.array([report.ts_us])
                self._weights.add(ts_us, np.array([list(report.ranking_weights.values())]))
                self._reach.add(ts_us, np.array([[report.catalogue_coverage, report.cold_user_share or 0.0]]))

    def page(self) -> Page:
        page = Page(
            self._lists.verdict(), [self._lists.curves("The next item in the top 10", self._alarms.times("hit_rate"))]
        )
        if self._sources:
            weights, reach = (trace.sums / trace.counts[:, None] for trace in (self._weights, self._reach))
            largest = np.argsort(-np.ptp(weights, axis=0))[:_SHOWN_WEIGHTS]
            series = [Series(self._sources[place], self._weights.ts_us, weights[:, place]) for place in largest]
            page.parts.append(Chart("What the lists lean on", "The blend's weights that moved most.", series))
            names = enumerate(("catalogue listed", "events by new users"))
            series = [Series(name, self._reach.ts_us, reach[:, place]) for place, name in names]
            page.parts.append(Chart("Reach", "Shares, between one drift report and the next.", series))
        if len(self._ratings.whole.counts):
            ratings, lists = self._ratings.verdict(), page.verdict
            page.verdict = Verdict(
                lists.outcome, lists.headline, f"{lists.detail} Ratings: {ratings.headline}. {ratings.detail}"
            )
            page.parts += [self._ratings.curves("Predicted ratings", ()), self._ratings.ranking("Rating models")]
        page.parts.append(self._lists.ranking("Lists"))
        return page
