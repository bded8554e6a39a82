"""A page as one HTML file that needs no network and runs no script."""

import base64
import math
from collections.abc import Sequence
from html import escape

from stream.report.drawing import draw
from stream.report.page import Chart, Grid, Heatmap, Page

_MOST_ROWS = 200
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #f4f5f7; max-width: 1240px; margin: 0 auto;
  padding: 16px 24px; overflow-wrap: anywhere }
header, section { background: white; border-radius: 6px; padding: 12px 18px; min-width: 0 }
header { border-left: 8px solid #b98a00; margin-bottom: 16px }
header.better { border-color: #1b7f4b } header.worse { border-color: #b3261e }
main { display: grid; gap: 16px; grid-auto-flow: dense;
  grid-template-columns: repeat(auto-fit, minmax(min(100%, 520px), 1fr)) }
h1 { font-size: 24px; margin: 4px 0 } h2 { font-size: 16px; margin: 4px 0 }
p { margin: 4px 0 8px } section p, .facts { color: #566070; font-size: 13.5px }
img { width: 100% } .grid { grid-column: 1 / -1; overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: 3px 12px; text-align: left; border-bottom: 1px solid #e3e6ea } .number { text-align: right }
"""


def as_html(page: Page, facts: str, holdout_us: int | None) -> str:
    verdict = page.verdict
    sections = "\n".join(_section(part, holdout_us) for part in page.parts)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>driftline: {escape(verdict.headline)}</title><style>{_STYLE}</style>
<header class="{verdict.outcome}"><h1>{escape(verdict.headline)}</h1><p>{escape(verdict.detail)}</p>
<p class="facts">driftline, {escape(facts)}</p></header>
<main>{sections}</main></html>
"""


def _section(part: Chart | Heatmap | Grid, holdout_us: int | None) -> str:
    heading = f"<h2>{escape(part.title)}</h2><p>{escape(part.caption)}</p>"
    if isinstance(part, Grid):
        return f'<section class="grid">{heading}{_table(part)}</section>'
    picture = base64.b64encode(draw(part, holdout_us)).decode()
    return f'<section>{heading}<img alt="{escape(part.title)}" src="data:image/svg+xml;base64,{picture}"></section>'


def _table(grid: Grid) -> str:
    rows = grid.rows[:_MOST_ROWS]
    numeric = [any(isinstance(row[place], int | float) for row in rows) for place in range(len(grid.header))]
    styles = [' class="number"' * is_number for is_number in numeric]

    def line(tag: str, cells: Sequence[str | float | None]) -> str:
        pairs = zip(styles, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{style}>{_cell(cell)}</{tag}>" for style, cell in pairs) + "</tr>"

    rest = f"<p>And {len(grid.rows) - len(rows):,} more.</p>" * (len(grid.rows) > len(rows))
    return f"<table>{line('th', grid.header)}{''.join(line('td', row) for row in rows)}</table>{rest}"


def _cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return escape(value)
    if value is None or not math.isfinite(value):
        return "&ndash;"
    return f"{value:,}" if isinstance(value, int) else f"{value:,.4g}"
