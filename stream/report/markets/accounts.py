"""Simulated accounts as a chart and a table, and a user's list of trades."""

import csv
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from learners.trading import Trade, TradeSimulator
from learners.trading.performance import Curve
from state.arrays import Ints
from state.errors import UsageError
from stream.decoding.settings import InputSettings
from stream.decoding.times import TimeReader
from stream.report.page import Chart, Grid, Options, Series

MAX_TRADE_BYTES = 100 << 20
_FIELDS = ("ts", "symbol", "quantity")
_JSON = msgspec.json.Decoder(dict[str, Any], float_hook=str)
_UNITS = (("days", 86_400e6), ("hours", 3600e6), ("minutes", 60e6), ("seconds", 1e6))


def samples_apart(ts_us: Ints, holdout_us: int | None) -> dict[str, slice]:
    if holdout_us is None:
        return {"whole run": slice(None)}
    border = int(ts_us.searchsorted(holdout_us))
    return {"in-sample": slice(border), "out-of-sample": slice(border, None)}


def account_parts(title: str, rule: str, curves: Mapping[str, Curve], options: Options) -> list[Chart | Grid]:
    """The last curve is the one to compare with."""
    series, rows = [], []
    for place, (name, curve) in enumerate(curves.items(), 1):
        series.append(
            Series(name, curve.ts_us, 100 * (curve.equity() - 1), "dashed" if place == len(curves) else "line")
        )
        for part, span in samples_apart(curve.ts_us, options.holdout_us).items():
            result = curve.performance(span)
            figures = (
                *(100 * result.total_return, result.sharpe, result.annual_sharpe),
                *(100 * result.drawdown, result.turnover, 100 * result.costs),
            )
            rows.append([name, part, _duration(result.span_us), *(None if math.isnan(x) else x for x in figures)])
    costs = f"Each fill pays half the quoted spread, if there are quotes, and a fee of {options.fee_bps:g} bp."
    header = ["Account", "Part", "Span", "Return, %", "Sharpe, over the span", "Sharpe, annual", "Drawdown, %"]
    note = "After costs. Nothing is annualised from less than 28 days. Turnover is value traded over equity."
    return [
        Chart(title, f"{rule} {costs}", series, y_label="return, %", levels=[0]),
        Grid(f"{title}: figures", note, [*header, "Turnover", "Costs, %"], rows),
    ]


def _duration(span_us: int) -> str:
    unit, size = next((each for each in _UNITS if span_us >= 2 * each[1]), _UNITS[-1])
    return f"{span_us / size:,.1f} {unit}"


def own_trades(options: Options, settings: InputSettings) -> TradeSimulator | None:
    if options.trades is None:
        return None
    return TradeSimulator(read_trades(options.trades, settings), options.fee_bps, options.holdout_us)


def own_trade_parts(trades: TradeSimulator | None, options: Options) -> list[Chart | Grid]:
    if trades is None:
        return []
    filled, unfilled = trades.counts()
    rule = (
        f"{filled:,} filled at the symbol's next price; {unfilled:,} had no later price. The capital is "
        f"{trades.account.largest_value():,.2f}, the sum of each symbol's largest position."
    )
    curves = {"your trades": trades.account.strategy(), "buy and hold": trades.account.buy_and_hold()}
    return account_parts("Your trades", rule, curves, options)


def read_trades(path: Path, settings: InputSettings) -> list[Trade]:
    """From CSV or JSON Lines. Times are read as the pipeline reads its events'."""
    try:
        if path.stat().st_size > MAX_TRADE_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_TRADE_BYTES >> 20} MB for a list of trades.")
        lines = path.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"The trades in {path} can't be read: {error}") from None
    times, trades = TimeReader(settings), list[Trade]()
    try:
        trades.extend(_trade(row, times) for row in _rows(list(filter(str.strip, lines))))
    except (ValueError, csv.Error, msgspec.DecodeError) as error:
        raise UsageError(f"{path}, trade {len(trades) + 1}: {error}") from None
    if not trades:
        raise UsageError(f"{path} lists no trades.")
    return trades


def _rows(lines: list[str]) -> Iterator[dict[str, Any]]:
    if lines and lines[0].lstrip().startswith("{"):
        return map(_JSON.decode, lines)
    header = [title.strip().lower() for title in next(csv.reader(lines[:1]), [])]
    return csv.DictReader(lines[1:], header, restkey="", skipinitialspace=True)


def _trade(row: dict[str, Any], times: TimeReader) -> Trade:
    if missing := [name for name in _FIELDS if row.get(name) in (None, "")]:
        raise ValueError(f"`{missing[0]}` is missing. A trade has {', '.join(_FIELDS)}.")
    if "" in row:
        raise ValueError("there is a value in a column with no name.")
    try:
        ts_us = times.read(row["ts"])
    except ValueError as error:
        raise ValueError(f"`ts` is {row['ts']!r:.80}, {error}") from None
    try:
        quantity = float(str(row["quantity"]))
    except ValueError:
        quantity = math.nan
    if not abs(quantity) < 1e18:
        raise ValueError(f"`quantity` is {row['quantity']!r:.80}, which is not a number between -1e18 and 1e18.")
    return Trade(ts_us, str(row["symbol"]), quantity)
