"""The figures of a run, and their table."""

from collections import defaultdict
from statistics import median
from typing import NamedTuple

from benchmarks.job import DRIFTLINE


class Measure(NamedTuple):
    title: str
    decimals: int
    higher_is_better: bool


THROUGHPUT = Measure("Backlog, events/s", 0, higher_is_better=True)
MEDIAN_DELAY = Measure("Median delay, ms", 1, higher_is_better=False)
P99_DELAY = Measure("p99 delay, ms", 1, higher_is_better=False)
REPLAY = Measure("File, events/s", 0, higher_is_better=True)
QUEUED_MS = 100


class Results:
    def __init__(self) -> None:
        self.figures: defaultdict[Measure, dict[str, list[float]]] = defaultdict(dict)

    def add(self, measure: Measure, contender: str, figure: float) -> None:
        self.figures[measure].setdefault(contender, []).append(figure)

    def queued(self) -> list[str]:
        """Contenders whose delay, in some run, was too long to be that of a job that keeps up."""
        return [name for name, figures in self.figures.get(MEDIAN_DELAY, {}).items() if max(figures) > QUEUED_MS]

    def table(self) -> str:
        """Markdown. A lead above 1 is in driftline's favour, whatever the measure."""
        rows = [("Measure", "Contender", "Median of runs", "Range", "driftline's lead")]
        for measure, contenders in self.figures.items():
            for contender, figures in contenders.items():
                middle, low, high = (f"{pick(figures):,.{measure.decimals}f}" for pick in (median, min, max))
                lead = ""
                if contender != DRIFTLINE and DRIFTLINE in contenders:
                    ratio = median(contenders[DRIFTLINE]) / median(figures)
                    lead = f"{ratio if measure.higher_is_better else 1 / ratio:.2f}x"
                rows.append((measure.title, contender, middle, f"{low} to {high}" if len(figures) > 1 else "", lead))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows]
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
