"""What the returns themselves look like: raw, normalised, and their autocorrelation."""

import math
from collections.abc import Sequence

import numpy as np

from learners.jit import kernel
from learners.market.samples import TRUSTED, Samples
from learners.trading.periods import with_room
from state.arrays import Floats, Floats2, Floats3, Ints
from stream.report.markets.sampling import Thinned
from stream.report.page import Chart, Series

_LAGS = 20
_MEMORY = 50  # Returns over which the volatility is measured.
_LARGEST = 10.0


class Returns:
    def __init__(self) -> None:
        self._seen, self._variance = np.zeros(0, np.int64), np.zeros(0)
        self._past = np.zeros((0, 1 + _LAGS))
        self._sums = np.zeros((2, 2, 1 + _LAGS))
        self._shown: tuple[int, str | None] | None = None
        self._sample = Thinned(2)

    def add(self, samples: Samples, keys: Sequence[str | None]) -> None:
        ordinary = (samples["role"] == TRUSTED) & ~np.isnan(samples["step"])
        rows, steps = samples["row"][ordinary], samples["step"][ordinary]
        if not len(rows):
            return
        self._seen, self._variance = with_room(self._seen, rows), with_room(self._variance, rows)
        self._past = with_room(self._past, rows)
        normalised = np.empty(len(rows))
        _correlate(self._seen, self._variance, self._past, self._sums, rows, steps, normalised)
        row, name = self._shown = self._shown or (int(rows[0]), keys[rows[0]])
        if keys[row] == name:
            own = rows == row
            self._sample.add(samples["ts_us"][ordinary][own], np.column_stack([1e4 * steps[own], normalised[own]]))

    def charts(self) -> list[Chart]:
        if self._shown is None:
            return []
        ts_us, (raw, normalised) = self._sample.ts_us, self._sample.values.T
        known = ~np.isnan(normalised)
        which = f"{self._shown[1]}, the first symbol: {len(ts_us):,} of {self._sample.seen:,} returns, evenly spaced."
        scaled = f"The same over the volatility of about {_MEMORY} returns before each, capped at ±{_LARGEST:g}."
        return [
            Chart("Raw returns", which, [Series("return", ts_us, raw, "points")], y_label="basis points"),
            Chart(
                "Normalised returns",
                scaled,
                [Series("return", ts_us[known], normalised[known], "points")],
                y_label="standard deviations",
            ),
            *self._autocorrelation(),
        ]

    def _autocorrelation(self) -> list[Chart]:
        products, (total, count) = self._sums[:, 0], self._sums[:, 1, :2].T
        covariances = products / np.maximum(count, 1)[:, None] - (total / np.maximum(count, 1))[:, None] ** 2
        if not (covariances[:, 0] > 0).all():
            return []
        signed, sizes = covariances[:, 1:] / covariances[:, :1]
        lags, luck = np.arange(1, 1 + _LAGS), 1.96 / math.sqrt(count[0])
        caption = (
            "Of normalised returns and of their sizes, all symbols pooled. Independent returns stay between the "
            "lines 95% of the time; symbols that move together stray further."
        )
        series = [Series("returns", lags, signed, "bars"), Series("absolute returns", lags, sizes)]
        return [Chart("Autocorrelation", caption, series, "lag", "correlation", (-luck, luck))]


@kernel
def _correlate(
    seen: Ints, variance: Floats, past: Floats2, sums: Floats3, rows: Ints, steps: Floats, normalised: Floats
) -> None:
    """`sums` has, for returns and for their sizes, a line of lagged products, and a line with the total and count."""
    for line in range(len(rows)):
        row, step = rows[line], steps[line]
        value = min(max(step / math.sqrt(variance[row]), -_LARGEST), _LARGEST) if variance[row] > 0 else 0.0
        seen[row] += 1
        variance[row] += (step * step - variance[row]) / min(seen[row], _MEMORY)
        normalised[line] = value if seen[row] > _LAGS else math.nan
        for lag in range(_LAGS, 0, -1):
            past[row, lag] = past[row, lag - 1]
        past[row, 0] = value
        if seen[row] > 2 * _LAGS:
            for lag in range(1 + _LAGS):
                product = value * past[row, lag]
                sums[0, 0, lag] += product
                sums[1, 0, lag] += abs(product)
            for kind in range(2):
                sums[kind, 1, 0] += abs(value) if kind else value
                sums[kind, 1, 1] += 1
