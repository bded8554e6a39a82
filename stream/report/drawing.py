"""Charts as SVG."""

import io
import re
import warnings
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from state.arrays import AnyArray
from stream.report.page import Chart, Heatmap, Series

_MOST_POINTS = 1100
_MOST_ALARMS = 200
_MOST_NAMES = 40
_MOST_CELLS = 600
_SETTINGS: Any = {
    "text.parse_math": False,  # Or a symbol with two dollar signs would be read as a formula.
    "svg.fonttype": "none",
    "svg.hashsalt": "driftline",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 6),
    "axes.formatter.useoffset": False,
    "date.converter": "concise",
}


def draw(part: Chart | Heatmap, holdout_us: int | None) -> bytes:
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser's fonts draw the text.
        figure = Figure(figsize=(6.4, 3.2 if isinstance(part, Chart) else 5.4), layout="constrained")
        if isinstance(part, Chart):
            _chart(figure.subplots(), part, holdout_us)
        else:
            _heatmap(figure, part)
        picture = io.BytesIO()
        figure.savefig(picture, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return picture.getvalue()


def _label(text: str) -> str:
    """XML can't hold control characters, and a legend drops a label that starts with an underscore."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", "?", text if len(text) <= 32 else text[:31] + "…").replace(
        "_", " _", text.startswith("_")
    )


def _chart(axes: Any, chart: Chart, holdout_us: int | None) -> None:
    def placed(x: Any) -> AnyArray:
        return np.asarray(x, np.int64).astype("datetime64[us]") if chart.x_label == "time" else np.asarray(x)

    for series in chart.series:
        _series(axes, series, placed(series.x))
    for level in chart.levels:
        axes.axhline(level, color="0.45", linewidth=0.8, linestyle=":")
    if len(chart.alarms):
        alarms = placed(chart.alarms)[:: 1 + len(chart.alarms) // _MOST_ALARMS]
        axes.vlines(alarms, 0, 1, transform=axes.get_xaxis_transform(), color="#b3261e", alpha=0.3, label="drift alarm")
    if holdout_us is not None and chart.x_label == "time":
        axes.axvline(placed([holdout_us])[0], color="black", linestyle="--", linewidth=1, label="holdout")
    axes.set(xlabel="UTC" if chart.x_label == "time" else chart.x_label, ylabel=chart.y_label)
    axes.grid(alpha=0.2)
    if len(axes.get_legend_handles_labels()[1]) > 1:
        axes.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))


def _series(axes: Any, series: Series, x: AnyArray) -> None:
    kept = np.unique(np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS)).astype(np.int64))
    x, y, name = x[kept], np.asarray(series.y)[kept], _label(series.name)
    if series.style == "bars":
        axes.bar(x, y, label=name, alpha=0.8)
        colour = "0.4"
    else:
        style = {"line": "-", "dashed": "--", "points": "."}[series.style]
        size = 2 if len(x) > 50 else 8
        colour = axes.plot(x, y, style, label=name, linewidth=1.2, markersize=size)[0].get_color()
    if series.lower is not None and series.upper is not None:
        axes.fill_between(x, series.lower[kept], series.upper[kept], color=colour, alpha=0.18, linewidth=0)


def _heatmap(figure: Figure, heatmap: Heatmap) -> None:
    axes, count = figure.subplots(), len(heatmap.names)
    step, edges = 1 + count // _MOST_CELLS, (-0.5, count - 0.5, count - 0.5, -0.5)
    image = axes.imshow(heatmap.values[::step, ::step], cmap="RdBu_r", vmin=-1, vmax=1, extent=edges)
    figure.colorbar(image, shrink=0.7)
    named = range(count if count <= _MOST_NAMES else 0)
    axes.set_xticks(named, [_label(heatmap.names[place]) for place in named], rotation=90, fontsize=7)
    axes.set_yticks(named, [_label(heatmap.names[place]) for place in named], fontsize=7)
    for border in heatmap.borders:
        axes.axhline(border - 0.5, color="black", linewidth=0.5)
        axes.axvline(border - 0.5, color="black", linewidth=0.5)
