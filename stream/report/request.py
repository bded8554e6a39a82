"""A report as the user asked for it: checked before the run, and written after."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from state.errors import UsageError
from stream.decoding.settings import InputSettings
from stream.decoding.times import TimeReader
from stream.replay.tally import Tally
from stream.report.page import Observer, Options
from stream.task import Task

_OBSERVERS = {
    "forecast": "stream.report.markets:ForecastObserver",
    "risk": "stream.report.markets:RiskObserver",
    "recommend": "stream.report.recommend:RecommendObserver",
    "supervised": "stream.report.supervised:SupervisedObserver",
}


@dataclass
class ReportRequest:
    path: Path
    holdout: str | None = None
    fee_bps: float = 0.0
    trades: Path | None = None
    holdout_us: int | None = None

    def observer(self, task: Task, inputs: Sequence[Path]) -> Observer:
        kind, settings = task.definition.kind, task.definition.settings()
        if self.path.is_dir() or self.path.resolve() in [
            path.resolve() for path in filter(None, [*inputs, self.trades])
        ]:
            raise UsageError(f"--report {self.path} is a folder or an input: name a new .html file.")
        if (self.trades or self.fee_bps) and "markets" not in _OBSERVERS[kind]:
            raise UsageError(f"--trades and --fee-bps are for markets, not for the kind {kind!r}.")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self.holdout:
            self.holdout_us = _read_date(self.holdout, settings.input.time_zone)
        module, name = _OBSERVERS[kind].split(":")
        options = Options(self.holdout_us, self.fee_bps, self.trades)
        observer: Observer = getattr(importlib.import_module(module), name)(task.pipeline, settings, options)
        return observer

    def write(self, observer: Observer, subject: str, tally: Tally) -> str:
        """Returns the verdict's headline."""
        from stream.report.document import as_html

        page = observer.page()
        facts = f"{subject}: {tally.accepted:,} events accepted, {tally.rejected.total():,} rejected."
        self.path.write_text(as_html(page, facts, self.holdout_us), encoding="utf-8", errors="backslashreplace")
        return page.verdict.headline.rstrip(".") + "."


def _read_date(text: str, zone: str) -> int:
    try:
        if text.isdigit() and len(text) < 9:  # A year, or a date with no dashes, would pass for a time in 1970.
            raise ValueError
        return TimeReader(InputSettings(time_zone=zone)).read(text)
    except ValueError:
        raise UsageError(f"--holdout is {text!r}: give a date such as 2026-03-02 or 2026-03-02T14:30:00Z.") from None
