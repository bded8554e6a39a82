"""Drives a task over batches of records."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from stream.allocation import batch_allocation
from stream.records import Clock, Kind, Outputs, Records
from stream.replay.tally import Tally
from stream.report.page import Observer
from stream.task import Task


class Replay:
    def __init__(self, task: Task, publish: Callable[[Outputs], object], observer: Observer | None = None) -> None:
        self.task, self._observer = task, observer
        self.tally = Tally()
        self._publish = publish
        self._last_us = 0

    def run(self, batches: Iterable[Records], final: bool = True) -> None:
        """With `final`, no event will follow, so whatever is open closes."""
        with batch_allocation():
            for records in batches:
                self._process(records)
                if self.tally.hopeless:
                    break
            if final:
                clock = msgspec.json.encode(Clock(self._last_us, final=True))
                self._process(Records.of([clock], first=self.task.stamp.offset, kind=Kind.CLOCK))

    def summary(self) -> dict[str, Any]:
        """The counts are this run's. `model` covers all that the state has seen."""
        return {**self.tally.summary(), "model": self.task.pipeline.summary()}

    def _process(self, records: Records) -> None:
        outputs = self.task.process(records)
        self._last_us = outputs.last_time_us(self._last_us)
        self.tally.add(outputs)
        if self._observer:
            self._observer.see(records, outputs)
        self._publish(outputs)
