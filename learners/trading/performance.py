"""Return, Sharpe ratio, drawdown and turnover of an account's history."""

import math
from typing import NamedTuple

import numpy as np

from state.arrays import Floats, Ints

YEAR_US = 31_557_600_000_000
SHORTEST_ANNUALISED_US = 28 * 86_400_000_000


class Performance(NamedTuple):
    """Shares of the capital at the start. An unknown number is NaN."""

    total_return: float
    sharpe: float
    """Over the whole span, with no risk-free rate: mean over standard deviation, times the root of the periods."""
    annual_sharpe: float
    """NaN for less than 28 days."""
    drawdown: float
    """The largest fall from a peak, as a share of that peak."""
    turnover: float
    """Value bought and sold, in multiples of the equity."""
    costs: float
    span_us: int


class Curve(NamedTuple):
    """An element for each period, in shares of the first capital."""

    ts_us: Ints
    profit: Floats
    """After costs."""
    costs: Floats
    traded: Floats

    def equity(self) -> Floats:
        return np.asarray(1 + self.profit.cumsum())

    def returns(self) -> Floats:
        return self._over_equity(self.profit)

    def _over_equity(self, amounts: Floats) -> Floats:
        before = self.equity() - self.profit
        return np.asarray(np.divide(amounts, before, out=np.zeros(len(before)), where=before > 0))

    def performance(self, span: slice = slice(None)) -> Performance:
        first, stop, _ = span.indices(len(self.ts_us))
        equity = np.append(1.0, self.equity())[first : stop + 1]
        if stop <= first or equity[0] <= 0:
            return Performance(math.nan, math.nan, math.nan, math.nan, math.nan, math.nan, 0)
        # Nothing can be held before the very first price, so a first period without profit is no observation.
        returns = self.returns()[first + (first == 0 and self.profit[0] == 0) : stop]
        deviation = float(returns.std(ddof=1)) if len(returns) > 1 else 0.0
        sharpe = float(returns.mean()) / deviation * math.sqrt(len(returns)) if deviation else math.nan
        span_us = int(self.ts_us[stop - 1] - self.ts_us[max(first - 1, 0)])
        return Performance(
            float(equity[-1] / equity[0] - 1),
            sharpe,
            sharpe * math.sqrt(YEAR_US / span_us) if span_us >= SHORTEST_ANNUALISED_US else math.nan,
            float((1 - equity / np.maximum.accumulate(equity)).max()),
            float(self._over_equity(self.traded)[span].sum()),
            float(self.costs[span].sum() / equity[0]),
            span_us,
        )
