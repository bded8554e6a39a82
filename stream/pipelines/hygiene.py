"""What the market pipelines share about dirty ticks: why one is rejected, and counts by reason."""

from collections import Counter
from collections.abc import Iterable

from learners.market.gate import Gate
from learners.market.samples import DUPLICATE, LATE, OUT_OF_SESSION
from stream.pipelines import Reading
from stream.records import Rejection

REJECTIONS = {
    DUPLICATE: ("duplicate", "this symbol has already had a tick with this id"),
    OUT_OF_SESSION: ("out_of_session", "its time is outside the hours and days of `session`"),
    LATE: ("late", "this symbol has already had a later tick"),
}
_MEANINGS = {
    "rejected": "Ticks that the model rejected.",
    "flagged_ticks": "Ticks that were suspect, followed a gap or showed a declared split.",
    "flagged_bars": "Bars of a symbol that were suspect.",
}


class Hygiene:
    """The counts aren't stored, so a rejected tick leaves the state as it was. They start when the model is loaded."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._rejected: Counter[str] = Counter()
        self._bars: Counter[str] = Counter()

    def count_rejections(self, rejections: Iterable[Rejection]) -> None:
        self._rejected.update(rejection.reason for rejection in rejections)

    def count_bars(self, flags: Iterable[str | None]) -> None:
        self._bars.update(filter(None, flags))

    def summary(self) -> dict[str, dict[str, int]]:
        counts = self._rejected, self._gate.flags(), self._bars
        return {name: dict(sorted(each.items())) for name, each in zip(_MEANINGS, counts, strict=True)}

    def readings(self) -> list[Reading]:
        return [
            Reading(f"hygiene_{name}_total", _MEANINGS[name], {"reason": reason}, count)
            for name, counts in self.summary().items()
            for reason, count in counts.items()
        ]
