"""One closed bar in; sectors, weights and the portfolio's risk out."""

import functools
import importlib
import math
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from learners.jit import kernel
from learners.models.head import dot
from learners.risk.portfolio.covariance import Correlations, FactorCovariance, add_scaled, factor_strengths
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
        self._symbols.changed[rows] = self._shared.changed[0] = True
        self._correlations.learn(bar, rows, returns, volatility)
        observed, least = self._correlations.observed, self._settings.min_bars
        realised, stale = _open_bar(state, totals, observed, least, rows, returns if earned is None else earned, signal)
        if stale:
            with _thread_pools().limit(limits=1):
                self._refit(bar, rows[observed[rows] >= least])
        sector = state.sector_from_one[rows] - 1

        covariance, held, correlation = self._correlations.covariance(rows, volatility)
        cap = np.minimum(np.fmax(cap, 0), self._settings.max_weight * held)
        weight = self._weights(covariance, volatility, beta, signal, cap, sector)
        variance, exposure = _take(state, bar + 1, rows, weight, *covariance, beta, np.zeros(self._settings.factors))
        figures = self._distribution.run(realised, math.sqrt(variance))
        figures["beta"], figures["mean_correlation"] = _known(exposure), _known(correlation)
        figures["symbols"] = len(rows)
        return PortfolioBar(sector, weight, figures)

    def correlation(self, rows: Ints) -> Floats2:
        """The shrunk correlation matrix. A symbol with too few bars is uncorrelated with all others."""
        loadings = self._correlations.loadings(rows)
        with _thread_pools().limit(limits=1):
            matrix = loadings @ loadings.T
        np.fill_diagonal(matrix, 1)
        return matrix

    def _refit(self, bar: int, rows: Ints) -> None:
        state, totals, settings = self._rows.arrays, self._totals.arrays, self._settings
        sector = state.sector_from_one[rows] - 1
        new = sector == UNKNOWN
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
        # Once signals have come, a bar without any means no position, not a switch to a fully invested portfolio.
        signalled = settings.weighting == "auto" and self._totals.arrays.signalled[0]
        if not (signalled or settings.weighting == "signal"):
            lower = np.zeros(len(cap)) if settings.long_only else 0.0 - cap  # Unlike -cap, never a negative zero.
            return minimum_variance(covariance, lower, cap)
        weights = np.zeros(len(cap))
        used = np.isfinite(signal) & np.isfinite(beta) & (cap > 0)
        if signal[used].any():
            sized = signal[used] / np.abs(signal[used]).max() / volatility[used]
            weights[used] = from_signals(sized, beta[used], sector[used], cap[used], settings.max_sector_weight)
        return weights


def _known(figure: float) -> float | None:
    return figure if math.isfinite(figure) else None


@kernel
def _open_bar(
    state: _Rows, totals: _Shared, observed: Ints, min_bars: int, rows: Ints, earned: Floats, signal: Floats
) -> tuple[float, bool]:
    """What the last weights earned, or NaN if none had a return, and whether a refit is due."""
    bar = totals.bars[0]
    totals.bars[0] += 1
    realised, priced, stale = 0.0, False, False
    scheduled = bar >= min(totals.next_refit[0], totals.next_regroup[0])
    for place, row in enumerate(rows):
        totals.signalled[0] |= math.isfinite(signal[place])
        if state.weight[row] != 0 and state.weight_for_bar[row] == bar and math.isfinite(earned[place]):
            realised, priced = realised + state.weight[row] * math.expm1(earned[place]), True
        # Loadings from different refits don't share their axes, so a symbol that was away for one forces another.
        stale |= observed[row] >= min_bars and (scheduled or state.refit[row] != totals.refits[0])
    return realised if priced else math.nan, stale


@kernel
def _take(
    state: _Rows,
    bar: int,
    rows: Ints,
    weights: Floats,
    exposures: Floats2,
    specific: Floats,
    beta: Floats,
    total: Floats,
) -> tuple[float, float]:
    """Hold these weights through `bar`. Returns their variance, and their beta or NaN."""
    variance, exposure = 0.0, 0.0
    for place, row in enumerate(rows):
        weight = weights[place]
        state.weight[row], state.weight_for_bar[row] = weight, bar
        if weight != 0:
            add_scaled(total, exposures[place], weight)
            variance += specific[place] * weight * weight
            exposure += beta[place] * weight
    return variance + dot(total, total), exposure if variance > 0 else math.nan
