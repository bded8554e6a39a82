"""One closed bar in; sectors, weights and the portfolio's risk out."""

import functools
import importlib
import math
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from learners.risk.portfolio.covariance import Correlations, FactorCovariance, factor_strengths
from learners.risk.portfolio.distribution import ReturnDistribution
from learners.risk.portfolio.sectors import UNKNOWN, group_count, place_newcomers, regroup
from learners.risk.portfolio.settings import PortfolioSettings
from learners.risk.portfolio.weights import from_signals, minimum_variance
from state.arrays import Bools, Floats, Floats2, Ints
from state.table import Table

_YOUNG_REFIT_SHARE = 16


class PortfolioBar(NamedTuple):
    sector: Ints
    weight: Floats
    figures: dict[str, Any]


class _Rows(NamedTuple):
    sector_from_one: Ints
    weight: Floats
    weight_for_bar: Ints
    refit: Ints


class _Shared(NamedTuple):
    bars: Ints
    next_sector: Ints
    refits: Ints
    next_refit: Ints
    next_regroup: Ints
    signalled: Bools


@functools.cache
def _thread_pools() -> Any:
    importlib.import_module("scipy.linalg")  # It brings a BLAS of its own, which is found only once loaded.
    return ThreadpoolController().select(user_api="blas")


class Portfolio:
    """All state lies in the two tables. Sums run in the order of `rows`, so row numbers change no result."""

    def __init__(self, symbols: Table, shared: Table, settings: PortfolioSettings) -> None:
        self._symbols, self._shared, self._settings = symbols, shared, settings
        self._rows = symbols.declare("portfolio", _Rows)
        self._totals = shared.declare("portfolio", _Shared)
        self._correlations = Correlations(symbols, settings)
        self._distribution = ReturnDistribution(shared, settings)

    def run(
        self,
        rows: Ints,
        returns: Floats,
        volatility: Floats,
        beta: Floats,
        signal: Floats,
        cap: Floats,
        earned: Floats | None = None,
    ) -> PortfolioBar:
        """Learn a bar's log returns, and choose the next bar's weights.

        `rows` is the present universe, ordered by name. `volatility` and `beta` are forecasts for the next bar, and
        `cap` is the largest absolute weight. NaN stands for a missed bar, an unknown forecast or no signal.
        `earned` has the returns that a holder met, where those include moves that are unfit to learn from.
        """
        state, totals = self._rows.arrays, self._totals.arrays
        bar = int(totals.bars[0])
        totals.bars[0] += 1
        totals.signalled[0] |= np.isfinite(signal).any()
        self._symbols.changed[rows] = self._shared.changed[0] = True
        with _thread_pools().limit(limits=1):
            figures = self._distribution.score(self._realised(bar, rows, returns if earned is None else earned))
            self._correlations.learn(bar, rows, returns, volatility)
            known = self._correlations.observed(rows) >= self._settings.min_bars
            if known.any():
                self._refit(bar, rows[known])
            sector = state.sector_from_one[rows] - 1

            held = known & np.isfinite(volatility) & (volatility > 0)
            loadings = self._correlations.loadings(rows[held])
            covariance = FactorCovariance.of(loadings, volatility[held])
            weight = np.zeros(len(rows))
            weight[held] = self._weights(
                covariance, volatility[held], beta[held], signal[held], cap[held], sector[held]
            )
            figures |= self._distribution.predict(math.sqrt(weight[held] @ covariance.times(weight[held])))
            exposure = float(weight[weight != 0] @ beta[weight != 0])
            figures["beta"] = exposure if weight.any() and math.isfinite(exposure) else None
            figures["mean_correlation"] = _mean_correlation(loadings)
        state.weight[rows], state.weight_for_bar[rows] = weight, bar + 1
        return PortfolioBar(sector, weight, figures)

    def forget(self, rows: Ints) -> None:
        """Close these symbols' positions. No other row refers to them, so deleting theirs removes the rest."""
        self._rows.arrays.weight[rows] = 0
        self._symbols.changed[rows] = True

    def correlation(self, rows: Ints) -> Floats2:
        """The shrunk correlation matrix. A symbol with too few bars is uncorrelated with all others."""
        loadings = self._correlations.loadings(rows)
        with _thread_pools().limit(limits=1):
            matrix = loadings @ loadings.T
        np.fill_diagonal(matrix, 1)
        return matrix

    def _realised(self, bar: int, rows: Ints, returns: Floats) -> float | None:
        state = self._rows.arrays
        weight = state.weight[rows]
        priced = (weight != 0) & (state.weight_for_bar[rows] == bar) & np.isfinite(returns)
        return float(weight[priced] @ np.expm1(returns[priced])) if priced.any() else None

    def _refit(self, bar: int, rows: Ints) -> None:
        state, totals, settings = self._rows.arrays, self._totals.arrays, self._settings
        sector = state.sector_from_one[rows] - 1
        new = sector == UNKNOWN
        # Loadings from different refits don't share their axes, so a symbol that was away for one forces another.
        if bar < min(totals.next_refit[0], totals.next_regroup[0]) and (state.refit[rows] == totals.refits[0]).all():
            return
        totals.refits[0] += 1
        state.refit[rows] = totals.refits[0]
        # While the history is short, each bar changes the estimate more.
        totals.next_refit[0] = bar + min(settings.refit_every, 1 + bar // _YOUNG_REFIT_SHARE)
        panel = self._correlations.panel(bar, rows)
        self._correlations.refit(bar, rows, panel)
        if bar >= totals.next_regroup[0] or 2 * new.sum() > len(rows):
            count = settings.sectors or group_count(factor_strengths(panel), sector)
            sector = regroup(panel, sector, count, int(totals.next_sector[0]))
            totals.next_sector[0] = max(totals.next_sector[0], sector.max() + 1)
            totals.next_regroup[0] = bar + settings.regroup_every
        elif new.any():
            sector = place_newcomers(panel, sector)
        state.sector_from_one[rows] = sector + 1

    def _weights(
        self, covariance: FactorCovariance, volatility: Floats, beta: Floats, signal: Floats, cap: Floats, sector: Ints
    ) -> Floats:
        settings = self._settings
        cap = np.minimum(np.where(cap > 0, cap, 0), settings.max_weight)
        # Once signals have come, a bar without any means no position, not a switch to a fully invested portfolio.
        signalled = settings.weighting == "auto" and self._totals.arrays.signalled[0]
        if not (signalled or settings.weighting == "signal"):
            return minimum_variance(covariance, np.zeros(len(cap)) if settings.long_only else -cap, cap)
        weights = np.zeros(len(cap))
        used = np.isfinite(signal) & np.isfinite(beta) & (cap > 0)
        if signal[used].any():
            sized = signal[used] / np.abs(signal[used]).max() / volatility[used]
            weights[used] = from_signals(sized, beta[used], sector[used], cap[used], settings.max_sector_weight)
        return weights


def _mean_correlation(loadings: Floats2) -> float | None:
    count, summed = len(loadings), loadings.sum(axis=0)
    return float(summed @ summed - np.vdot(loadings, loadings)) / (count * (count - 1)) if count > 1 else None
