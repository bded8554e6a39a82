"""The figures of a run, and their table."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any, Literal, NamedTuple

CEILINGS = ("bare-", "replay")


class Figure(NamedTuple):
    title: str
    decimals: int
    better: Literal["higher", "lower"] | None = None
    """Without it, contenders aren't compared."""


class Row(NamedTuple):
    case: str
    figure: Figure
    contender: str


RATE = Figure("events/s", 0, "higher")
CPU = Figure("CPU µs/event", 2)
RATIO = Figure("ratio", 2)


class Results:
    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._values: defaultdict[Row, list[float]] = defaultdict(list)
        self._peaks_mb: defaultdict[Row, list[float]] = defaultdict(list)

    def add(self, case: str, contender: str, figures: dict[Figure, float], peak_mb: float | None = None) -> None:
        """One trial's figures. They are printed and saved at once, so an interrupted run loses none."""
        for figure, value in figures.items():
            self._values[Row(case, figure, contender)].append(float(value))
        said = [f"{value:,.{figure.decimals}f} {figure.title}" for figure, value in figures.items()]
        if peak_mb is not None:
            self._peaks_mb[Row(case, next(iter(figures)), contender)].append(peak_mb)
            said.append(f"{peak_mb:,.0f} MB at peak")
        print(f"{case} | {contender}: {'; '.join(said)}", file=sys.stderr, flush=True)
        if self._path:
            self._path.write_text(json.dumps([self._summary(row) for row in self._values], indent=1) + "\n")

    def leads(self, row: Row) -> dict[str, float]:
        """Of each driftline contender over this peer; above 1 is in our favour. A bare loop meets its own client."""
        if row.contender.startswith("driftline") or not row.figure.better:
            return {}
        prefix = row.contender.replace("bare-", "driftline-") if row.contender.startswith("bare-") else "driftline"
        power = 1 if row.figure.better == "higher" else -1
        return {
            ours.contender: (median(values) / median(self._values[row])) ** power
            for ours, values in self._values.items()
            if ours[:2] == row[:2] and ours.contender.startswith(prefix)
        }

    def _summary(self, row: Row) -> dict[str, Any]:
        values, peaks = self._values[row], self._peaks_mb[row]
        names = {"case": row.case, "figure": row.figure.title, "contender": row.contender}
        peak_mb = median(peaks) if peaks else None
        return names | {"median": median(values), "values": values, "peak_mb": peak_mb, "leads": self.leads(row)}

    def table(self) -> str:
        """Markdown. The worst lead over a peer is marked; ceilings are there to be approached, so they don't count."""
        peers = [row for row in self._values if not row.contender.startswith(CEILINGS)]
        worst = min(((lead, row, name) for row in peers for name, lead in self.leads(row).items()), default=None)
        cases, figures = ([row[part] for row in self._values] for part in (0, 1))
        rows = [("Case", "Figure", "Contender", "Median", "Range", "Peak MB", "driftline's lead")]
        for row in sorted(self._values, key=lambda row: (cases.index(row.case), figures.index(row.figure))):
            values, peaks = self._values[row], self._peaks_mb[row]
            middle, low, high = (f"{pick(values):,.{row.figure.decimals}f}" for pick in (median, min, max))
            leads = ", ".join(
                f"{lead:.2f}x{name.replace('driftline', '').replace('-', ' ', 1)}"
                + " **worst**" * ((lead, row, name) == worst)
                for name, lead in self.leads(row).items()
            )
            spread, peak = f"{low} to {high}" * (len(values) > 1), f"{median(peaks):,.0f}" if peaks else ""
            rows.append((row.case, row.figure.title, row.contender, middle, spread, peak, leads))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows]
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
