"""Drift alarms on the time axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from learners.trading.periods import Periods
from stream.records import Outputs
from stream.report.page import Chart, Series

_MOST_MARKS = 200


class AlarmLog:
    def __init__(self) -> None:
        self._kinds: dict[str, Periods] = {}

    def add(self, alarms: Sequence[tuple[str, int]]) -> None:
        """Each is what was watched, and when."""
        for kind in dict.fromkeys(kind for kind, _ in alarms):
            times = np.array([ts_us for watched, ts_us in alarms if watched == kind], np.int64)
            self._kinds.setdefault(kind, Periods(1, most=_MOST_MARKS)).add(times, np.ones((len(times), 1)))

    def see(self, outputs: Outputs) -> None:
        records: list[Any] = outputs.drift
        self.add([(record.watching, record.ts_us) for record in records if hasattr(record, "watching")])

    def times(self, kind: str) -> list[int]:
        return self._kinds[kind].read()[0].tolist() if kind in self._kinds else []

    def chart(self) -> Chart:
        read = {kind: periods.read() for kind, periods in sorted(self._kinds.items())}
        series = [Series(kind, ts_us, counts[:, 0], "points") for kind, (ts_us, counts) in read.items()]
        totals = ", ".join(f"{counts.sum():,.0f} on {kind}" for kind, (_, counts) in read.items())
        caption = f"{totals}. Alarms that are close in time share a point." if read else "There were none."
        return Chart("Drift alarms", caption, series, y_label="alarms")
