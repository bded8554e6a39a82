"""A report as plain data. Every string is text, and is escaped when drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from state.arrays import AnyArray, Floats, Floats2
from stream.records import Outputs, Records


@dataclass(frozen=True)
class Series:
    name: str
    x: AnyArray
    y: Floats
    style: Literal["line", "dashed", "points", "bars"] = "line"
    lower: Floats | None = None
    upper: Floats | None = None


@dataclass(frozen=True)
class Chart:
    """A series of over a thousand points is thinned when drawn."""

    title: str
    caption: str
    series: Sequence[Series]
    x_label: str = "time"
    """With "time", x is in microseconds since the epoch, and the holdout is marked."""
    y_label: str = ""
    levels: Sequence[float] = ()
    """Horizontal lines to compare with."""
    alarms: Sequence[int] = ()
    """Values of x."""


@dataclass(frozen=True)
class Heatmap:
    """Of correlations, from -1 to 1."""

    title: str
    caption: str
    values: Floats2
    names: Sequence[str]
    borders: Sequence[int] = ()
    """The lines at which a new group starts."""


@dataclass(frozen=True)
class Grid:
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | int | float | None]]


@dataclass(frozen=True)
class Verdict:
    """Against the naive baseline."""

    outcome: Literal["better", "unclear", "worse"]
    headline: str
    detail: str
    """The figure, its uncertainty and what it rests on."""


@dataclass
class Page:
    verdict: Verdict
    parts: list[Chart | Heatmap | Grid] = field(default_factory=list)


@dataclass(frozen=True)
class Options:
    holdout_us: int | None = None
    fee_bps: float = 0.0
    """On each trade's value, beside the spread."""
    trades: Path | None = None
    """A user's own trades to simulate."""


class Observer(Protocol):
    """Made as `Observer(pipeline, settings, options)`. Its memory is bounded however long the run."""

    def see(self, records: Records, outputs: Outputs) -> None:
        """Each batch, just after the pipeline has processed it."""

    def page(self) -> Page: ...
