"""Chains the market stages: gate, bars, features, then each horizon's models."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from learners.market.bars import Bars
from learners.market.features import Features
from learners.market.gate import Gate
from learners.market.horizon import Answers, Finding, HorizonModel, alarm_fields
from learners.market.related import Related
from learners.market.samples import HELD, SAMPLE, Samples, TickColumns
from learners.market.settings import ForecastSettings
from learners.monitoring.drift import DriftDetector
from state.arrays import Bools, Floats, Floats2, Ints
from state.table import Table

_LAST_TIME_US = 1 << 60
_NO_TICKS = np.empty(0, SAMPLE)
_LIMITS = {"price": 1e15, "bid": 1e15, "ask": 1e15, "size": 1e18, "bid_size": 1e18, "ask_size": 1e18}


class Batch(NamedTuple):
    samples: Samples
    """Those that were answered: the accepted ticks, or the bars that closed."""
    answers: list[Answers]
    """One for each horizon."""
    findings: list[tuple[int, int, Finding]]
    """In event order, each after its row and time."""


class Forecasts(NamedTuple):
    """A line for each tick and a column for each horizon. A tick that got no answer has NaN, and isn't ready."""

    ready: Bools
    forecast: Floats2
    volatility: Floats2
    lower: Floats2
    upper: Floats2
    verdict: Ints
    """For each tick, a place in `learners.market.samples.VERDICTS`."""


class Forecaster:
    """Forecasts each symbol's log return, with its volatility and a band, and learns from the ticks that follow.

    >>> forecaster = Forecaster(ForecastSettings(horizon=[1, 10]))
    >>> prices = 100 + np.sin(np.arange(500) / 5)
    >>> forecaster.learn_many(np.arange(500) * 1_000_000, price=prices).forecast.shape
    (500, 2)
    """

    def __init__(self, settings: ForecastSettings) -> None:
        self.table = table = Table(settings.max_keys)
        self.shared = Table.shared()
        chosen = settings.feature_set()
        self._feature_names = settings.feature_names()
        self.gate = Gate(table, "gate", settings.duplicate_window, settings.session, settings.splits)
        self._bar_us = settings.bar_us()
        self._bars = Bars(table, "bars", self._bar_us) if self._bar_us else None
        self._features = Features(table, "features", chosen)
        self._related = None
        if settings.related:
            self._related = Related(table, self.shared, settings.related, chosen.lags, chosen.rates, self._bar_us)
        self._detector = DriftDetector(table, "feature_drift", len(self._feature_names))
        self.horizons = [HorizonModel(table, *horizon, settings) for horizon in settings.horizons().items()]
        self.listener: Callable[[Batch, Samples, Floats], None] | None = None
        """Hears each batch, with the accepted ticks behind it and the `price` column that they point into."""

    def run(self, rows: Ints, ticks: TickColumns, split: Floats | None = None) -> tuple[Batch, Ints]:
        """Answer and learn from ticks whose keys are in the table. Also returns the verdict on each tick."""
        samples, verdicts = self.gate.run(rows, ticks, split)
        batch = self._answer(self._bars.run(samples) if self._bars else samples, samples)
        if self.listener:
            self.listener(batch, samples, ticks.price)
        return batch, verdicts

    def advance(self, ts_us: int, final: bool = False) -> Batch:
        """Close the bars and labels that end by `ts_us`. If `final`, close every bar, but no label on silence."""
        rows = self.table.live_rows()
        if self._bars:
            bars = self._bars.run(self.gate.clock_samples(rows, _LAST_TIME_US + self._bar_us if final else ts_us))
            self.table.changed[bars["row"]] = True
            batch = self._answer(bars)
            if self.listener:
                self.listener(batch, _NO_TICKS, np.empty(0))
            return batch
        samples = self.gate.clock_samples(rows[:0] if final else rows, ts_us)
        before = [horizon.labels.waiting(rows) for horizon in self.horizons]
        batch = self._answer(samples)
        for horizon, waiting in zip(self.horizons, before, strict=True):
            self.table.changed[rows[horizon.labels.waiting(rows) != waiting]] = True
        return batch._replace(samples=samples[:0])

    def erase(self, symbol: str) -> None:
        self.table.erase(symbol)
        if self._related:
            self._related.erase(symbol)

    def _answer(self, samples: Samples, ticks: Samples = _NO_TICKS) -> Batch:
        x = self._features.run(samples)
        if self._related:
            x = np.hstack([x, self._related.run(ticks, samples)])
        # An untrusted sample repeats the features of the one before it, which is no new observation.
        observed = np.where(samples["role"][:, None], np.nan, x) if np.count_nonzero(samples["role"]) else x
        alarms = self._detector.run(samples["row"].copy(), observed)
        findings = []
        for place, line in enumerate(alarms.line.tolist()):
            feature = self._feature_names[alarms.column[place]]
            name = f"{feature}.{samples['serial'][line]}"
            findings.append(Finding(line, name, None, alarm_fields(alarms, place, "feature", feature)))
        answers = [horizon.run(samples, x, findings) for horizon in self.horizons]
        findings.sort(key=attrgetter("sample"))
        placed = [(int(samples["row"][each.sample]), int(samples["ts_us"][each.sample]), each) for each in findings]
        return Batch(samples, answers, placed)

    def learn_many(self, ts_us: ArrayLike, symbol: str | Sequence[str] = "", **columns: ArrayLike) -> Forecasts:
        """The answer to each tick, made before any later one is seen. With bars, a tick gets the bar that it closes.

        Give `price`, or `bid` and `ask`, and any of `size`, `bid_size` and `ask_size`.
        """
        ticks = _checked(ts_us, columns)
        count = len(ticks.ts_us)
        symbols = [symbol] * count if isinstance(symbol, str) else list(map(str, symbol))
        if len(symbols) != count:
            raise ValueError(f"there are {count} times, but {len(symbols)} symbols")
        shape = count, len(self.horizons)
        numbers = np.full((4, *shape), np.nan)
        out = Forecasts._make([np.zeros(shape, np.bool_), *numbers, np.zeros(count, np.int64)])
        for span, rows in self.table.admit_in_spans(symbols):
            batch, out.verdict[span] = self.run(rows, ticks.part(span))
            for place, answers in enumerate(batch.answers):
                for whole, part in zip(out[:-1], answers, strict=True):
                    whole[span][batch.samples["tick"], place] = part
        return out

    def learn_one(self, tick: Mapping[str, Any]) -> None:
        """Take in one tick, whose fields are the arguments of `learn_many`."""
        self.learn_many(**{**tick, "ts_us": [tick["ts_us"]]})

    def predict_one(self, symbol: str = "") -> dict[int | str, dict[str, Any]]:
        """Each horizon's answer as of the symbol's last trusted tick. It changes nothing."""
        if symbol not in self.table.rows:
            raise KeyError(f"no tick of {symbol!r} has been learned")
        question = np.zeros(1, SAMPLE)
        question["row"], question["role"], question["step"] = self.table.rows[symbol], HELD, np.nan
        rows = question["row"].copy()
        # Volatility counts the predictions it makes, so the row is put back afterwards.
        stored = [(column, column.take(rows)) for column in self.table.columns.values()]
        answers = self._answer(question).answers
        for column, row_bytes in stored:
            column.put(rows, row_bytes)
        return {
            horizon.name: {field: values.item() for field, values in answer._asdict().items()}
            for horizon, answer in zip(self.horizons, answers, strict=True)
        }

    def describe(self, symbol: str) -> dict[str, Any]:
        row = self.table.rows[symbol]
        return self.gate.describe(row) | {"horizons": {str(each.name): each.describe(row) for each in self.horizons}}


def _checked(ts_us: ArrayLike, columns: dict[str, ArrayLike]) -> TickColumns:
    if unknown := columns.keys() - _LIMITS.keys():
        raise ValueError(f"there is no column {min(unknown)!r}. Columns: {', '.join(_LIMITS)}")
    times = np.asarray(ts_us)
    if times.ndim != 1 or times.dtype.kind not in "iu" or ((times < -_LAST_TIME_US) | (times > _LAST_TIME_US)).any():
        raise ValueError("`ts_us` must be a list of whole microseconds since the epoch")
    numbers = {name: np.full(len(times), columns.get(name, np.nan), np.float64) for name in _LIMITS}
    for name, values in numbers.items():
        if ((values < 0 if "size" in name else values <= 0) | (values >= _LIMITS[name])).any():
            raise ValueError(f"`{name}` must be positive and below {_LIMITS[name]:g}")
    if np.isnan(np.fmax(numbers["price"], numbers["bid"] + numbers["ask"])).any():
        raise ValueError("each tick needs a `price`, or both `bid` and `ask`")
    return TickColumns(times.astype(np.int64), np.zeros(len(times), np.int64), **numbers)
