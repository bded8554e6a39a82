"""The report of a `supervised` pipeline."""

from stream.pipelines.supervised.pipeline import PipelineSettings, SupervisedPipeline
from stream.records import Outputs, Records
from stream.report.alarms import AlarmLog
from stream.report.contest import ACCURACY, RMSE, Contest
from stream.report.page import Options, Page

_BASELINES = {"mean": "the running mean", "last": "the last label"}


class SupervisedObserver:
    def __init__(self, pipeline: SupervisedPipeline, settings: PipelineSettings, options: Options) -> None:
        groups = pipeline.predictor.contenders
        words = _BASELINES | ({"mean": "the commonest class"} if settings.classes else {})
        baselines = [words[name] for name in groups["baselines"]]
        names = ["served", *groups["models"], *(f"{name} (shadow)" for name in groups["shadow"]), *baselines]
        self._contest = Contest(ACCURACY if settings.classes else RMSE, names, baselines, options.holdout_us)
        self._alarms = AlarmLog()
        pipeline.predictor.listener = self._contest.add

    def see(self, records: Records, outputs: Outputs) -> None:
        self._alarms.see(outputs)

    def page(self) -> Page:
        contest = self._contest
        return Page(
            contest.verdict(),
            [contest.curves("Learning curves", self._alarms.times("error")), contest.ranking("Models")],
        )
