"""Counts of what a run accepted, rejected and published."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from state.errors import UsageError
from stream.records import Outputs, Rejection

_ORDER_ADVICE = {
    "late": " Events must be in time order, oldest first, and later than any that the state has learned.",
    "duplicate": " Ids must differ from event to event, and from any that the state has learned.",
}
_HOPELESS_AFTER = 50_000


class MostlyRejectedError(UsageError):
    """More events were rejected than accepted."""


@dataclass
class Tally:
    accepted: int = 0
    predictions: int = 0
    drift_records: int = 0
    alarms: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Rejection] = field(default_factory=dict)
    """The first rejection for each reason."""

    def add(self, outputs: Outputs) -> None:
        self.accepted += outputs.accepted
        self.predictions += outputs.prediction_count
        self.drift_records += len(outputs.drift)
        self.alarms.update(outputs.alarms)
        self.skipped.update(outputs.skipped)
        for rejection in outputs.rejected:
            self.rejected[rejection.reason] += 1
            self.examples.setdefault(rejection.reason, rejection)

    @property
    def hopeless(self) -> bool:
        """Nothing can be read. Events that a resumed state has already seen don't count: new ones may follow."""
        unreadable = sum(count for reason, count in self.rejected.items() if reason not in _ORDER_ADVICE)
        return not self.accepted and unreadable >= _HOPELESS_AFTER

    def require_mostly_accepted(self) -> None:
        rejected = self.rejected.total()
        if rejected > self.accepted:
            [(reason, _)] = self.rejected.most_common(1)
            raise MostlyRejectedError(
                f"{rejected:,} of {rejected + self.accepted:,} events were rejected; "
                f"{self.describe(reason)}.{_ORDER_ADVICE.get(reason, '')}"
            )

    def describe(self, reason: str) -> str:
        first = self.examples[reason]
        place = f"{first.source}:{first.offset}" + (f" (element {first.index})" if first.index else "")
        return f"{self.rejected[reason]:,} as {reason}, first at {place}: {first.detail}"

    def summary(self) -> dict[str, Any]:
        return {
            "accepted": self.accepted,
            "rejected": self.rejected.total(),
            "rejected_by_reason": dict(sorted(self.rejected.items())),
            "skipped": self.skipped.total(),
            "skipped_by_reason": dict(sorted(self.skipped.items())),
            "predictions": self.predictions,
            "drift_records": self.drift_records,
            "alarms": dict(sorted(self.alarms.items())),
        }
