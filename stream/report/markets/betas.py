"""Realised beta by the size of the market's move, beside the betas that were served."""

import numpy as np

from state.arrays import Floats
from stream.report.page import Chart, Series

_EDGES = np.array([0.5, 1.0, 1.5, 2.0, 3.0])
_MEMORY = 100  # Bars over which the market's volatility is measured.
_WARM_UP = 20


class BetaByMove:
    def __init__(self) -> None:
        self._bars, self._variance = 0, 0.0
        self._sums = np.zeros((2, len(_EDGES) + 1, 5))

    def add(self, market: float, returns: Floats, beta: Floats, large_move_beta: Floats) -> None:
        """One bar's returns, with the betas that were served before it."""
        known = np.isfinite(returns + beta + large_move_beta)
        if self._bars >= _WARM_UP and self._variance > 0 and known.any():
            size, square = abs(market) / self._variance**0.5, market * market
            ones = np.ones(len(returns))
            lines = np.column_stack([ones, size * ones, market * returns, square * beta, square * large_move_beta])[
                known
            ]
            lines[:, :2] *= square
            high = beta[known] > np.median(beta[known])
            self._sums[:, _EDGES.searchsorted(size)] += [lines[~high].sum(axis=0), lines[high].sum(axis=0)]
        self._bars += 1
        self._variance += (market * market - self._variance) / min(self._bars, _MEMORY)

    def chart(self) -> Chart:
        series = []
        for half, sums in zip(("low betas", "high betas"), self._sums, strict=True):
            filled = sums[sums[:, 0] > 0]
            size, realised, beta, large = (filled[:, 1:] / filled[:, :1]).T
            series += [
                Series(f"{half}, realised", size, realised, "points"),
                Series(f"{half}, beta", size, beta),
                Series(f"{half}, large-move beta", size, large, "dashed"),
            ]
        caption = "Symbols are halved at the median beta served before each bar. Points are what followed."
        return Chart("Beta by size of market move", caption, series, "market move, standard deviations", "beta", [1])
