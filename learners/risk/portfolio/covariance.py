"""Exponentially weighted correlations, shrunk to a few factors and a diagonal.

Each symbol keeps a ring of its standardised returns, so a bar costs one write per symbol and state grows with the
universe, not with its square. A refit takes one step of subspace iteration from the last loadings, and lowers each
eigenvalue by the largest that noise alone would give (the Marchenko-Pastur edge).
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from learners.models.head import dot
from learners.risk.portfolio.settings import PortfolioSettings
from state.arrays import AnyArray, ArrayType, Bools, Floats, Floats2, Ints
from state.table import Table

_HALF_LIVES_KEPT = 3
_LARGEST_SCORE = 4.0  # An unadjusted split counts as one large move.
_UNCHANGED = 1e-6  # The score of a zero return, since 0 marks a missed bar.
_PRIOR_BARS = 10  # How firmly a newcomer is taken to follow the market as the others do.
_LARGEST_COMMON_SHARE = 0.995  # Leaves every symbol variance of its own, which makes the matrix positive definite.
_NEWEST_BARS = 4  # Join each refit's search directions, so that a new factor is found at once.
_JITTER, _LEAST_OVERLAP = 1e-9, 1e-100  # For search directions that repeat each other, or are all zeros.

_Roots = Annotated[NDArray[np.float32], ArrayType(np.float32, 1)]
_Scores = Annotated[NDArray[np.float32], ArrayType(np.float32, 2)]


class _Rows(NamedTuple):
    scores: _Scores
    loadings: Floats2
    volatility: Floats
    observed: Ints
    next_bar: Ints


class Panel(NamedTuple):
    """Weighted scores, a row per symbol, whose products are the correlations before shrinkage."""

    scores: AnyArray
    market: AnyArray
    effective_bars: float


class FactorCovariance(NamedTuple):
    """The matrix `exposures @ exposures.T + diag(specific)`."""

    exposures: Floats2
    specific: Floats


class Correlations:
    def __init__(self, symbols: Table, settings: PortfolioSettings) -> None:
        self._settings = settings
        self._window = math.ceil(_HALF_LIVES_KEPT * settings.correlation_half_life)
        self._block = symbols.declare("correlation", _Rows, scores=(self._window,), loadings=(settings.factors,))

    def learn(self, bar: int, rows: Ints, returns: Floats, volatility: Floats) -> None:
        """Record bar number `bar`. Each return is measured against the volatility that was forecast for it."""
        _record(self._block.arrays, bar, rows, returns, volatility)

    @property
    def observed(self) -> Ints:
        """How many returns each row has had."""
        return self._block.arrays.observed

    def loadings(self, rows: Ints) -> Floats2:
        return self._block.arrays.loadings[rows]

    def covariance(self, rows: Ints, volatility: Floats) -> tuple[FactorCovariance, Bools, float]:
        """Also which symbols it knows, and their mean correlation or NaN. The others have unit variance alone."""
        state, factors, known = self._block.arrays, self._settings.factors, np.empty(len(rows), np.bool_)
        covariance = FactorCovariance(np.zeros((len(rows), factors)), np.empty(len(rows)))
        least = self._settings.min_bars
        mean = _scale(state.loadings, state.observed, least, rows, volatility, np.zeros(factors), *covariance, known)
        return covariance, known, mean

    def panel(self, bar: int, rows: Ints) -> Panel:
        """Missed bars are filled from the market. Left at zero, they would make a newcomer look like a hedge."""
        filled = min(bar + 1, self._window)
        scores, missed = np.empty((len(rows), filled), np.float32), np.empty(len(rows), np.int64)
        ages = (bar - np.arange(filled)) % self._window
        weights = (0.5 ** (ages / self._settings.correlation_half_life)).astype(np.float32)
        _gather(self._block.arrays.scores, rows, np.sqrt(weights), scores, missed)
        gappy = np.flatnonzero(missed)
        gaps = (scores[gappy] == 0).astype(np.float32)
        present = len(rows) - gaps.sum(axis=0)
        weights *= present > 0
        market = np.ones(len(rows), np.float32) @ scores / np.maximum(present, 1)
        total, market_power = max(float(weights.sum()), 1e-12), max(float(market @ market), 1e-12)
        power = np.vecdot(scores, scores)

        prior = _PRIOR_BARS * market_power / total
        seen_power, seen_weight = market_power - gaps @ market**2, total - gaps @ weights
        slope = (scores[gappy] @ market + prior) / (seen_power + prior)
        own_variance = (np.maximum(power[gappy] - slope**2 * seen_power, 0) + _PRIOR_BARS / 2) / (
            seen_weight + _PRIOR_BARS
        )
        scores[gappy] += gaps * market * slope[:, None]
        power[gappy] += slope**2 * (market_power - seen_power) + own_variance * (total - seen_weight)

        scores *= (np.maximum(power, 1e-12) ** -0.5)[:, None]
        effective_bars = total**2 / max(float(weights @ weights), 1e-24)
        return Panel(scores, market / math.sqrt(market_power), effective_bars)

    def refit(self, bar: int, rows: Ints, panel: Panel) -> None:
        """Renew the loadings."""
        from scipy.linalg import eigh

        scores, factors, stored = panel.scores, self._settings.factors, self._block.arrays.loadings
        start = np.empty((len(rows), factors + _NEWEST_BARS), np.float32)
        _start_search(stored, rows, scores, bar, start)
        directions = start.T @ scores
        projected, wide = (scores @ directions.T).astype(np.float64), directions.astype(np.float64)
        # Solving against the directions' own products is quicker than making them orthonormal first.
        overlap = wide @ wide.T
        np.fill_diagonal(overlap, overlap.diagonal() * (1 + _JITTER) + _LEAST_OVERLAP)
        values, vectors = eigh(projected.T @ projected, overlap, check_finite=False)
        values, vectors = np.maximum(values[::-1][:factors], 1e-12), vectors[:, ::-1][:, :factors]

        edge = _noise_edge(values, len(rows), panel.effective_bars)
        # The trace of a factor below the edge keeps its direction for the next refit.
        kept_share = np.maximum(1 - edge / values, 1e-6)
        _store(stored, rows, projected @ (vectors * np.sqrt(kept_share)))


@kernel
def _record(state: _Rows, bar: int, rows: Ints, returns: Floats, volatility: Floats) -> None:
    window = state.scores.shape[1]
    for place, row in enumerate(rows):
        for away in range(max(state.next_bar[row], bar - window), bar):
            state.scores[row, away % window] = 0
        score = 0.0
        if math.isfinite(returns[place]) and state.volatility[row] > 0:
            score = min(max(returns[place] / state.volatility[row], -_LARGEST_SCORE), _LARGEST_SCORE)
            score = _UNCHANGED if abs(score) < _UNCHANGED else score
            state.observed[row] += 1
        state.scores[row, bar % window], state.next_bar[row] = score, bar + 1
        state.volatility[row] = volatility[place] if math.isfinite(volatility[place]) else 0.0


@kernel
def _scale(
    loadings: Floats2,
    observed: Ints,
    min_bars: int,
    rows: Ints,
    volatility: Floats,
    summed: Floats,
    exposures: Floats2,
    specific: Floats,
    known: Bools,
) -> float:
    count, with_itself = 0, 0.0
    for place, row in enumerate(rows):
        known[place], specific[place] = observed[row] >= min_bars and 0 < volatility[place] < math.inf, 1.0
        if known[place]:
            add_scaled(exposures[place], loadings[row], volatility[place])
            add_scaled(summed, loadings[row], 1.0)
            common = dot(loadings[row], loadings[row])
            specific[place] = (1 - common) * volatility[place] ** 2
            with_itself += common
            count += 1
    return (dot(summed, summed) - with_itself) / (count * (count - 1)) if count > 1 else math.nan


@helper
def add_scaled(total: Floats, values: Floats, scale: float) -> None:
    for place in range(len(total)):
        total[place] += scale * values[place]


@kernel
def _gather(ring: _Scores, rows: Ints, roots: _Roots, scores: _Scores, missed: Ints) -> None:
    for place, row in enumerate(rows):
        source, line, count = ring[row], scores[place], 0
        for bar in range(len(line)):
            line[bar] = source[bar] * roots[bar]
            count += source[bar] == 0
        missed[place] = count


@kernel
def _start_search(loadings: Floats2, rows: Ints, scores: _Scores, bar: int, start: _Scores) -> None:
    """The last loadings, then the newest bars. A column with no loadings yet starts from an older bar."""
    factors, filled = loadings.shape[1], scores.shape[1]
    for place, row in enumerate(rows):
        for column in range(factors):
            start[place, column] = loadings[row, column]
    for column in range(start.shape[1]):
        if column >= factors or not _any_loading(start, column):
            age = _NEWEST_BARS + column if column < factors else column - factors
            for place in range(len(rows)):
                start[place, column] = scores[place, (bar - age) % filled]


@helper
def _any_loading(start: _Scores, column: int) -> bool:
    for line in start:  # noqa: SIM110  Kernels have no generators.
        if line[column]:
            return True
    return False


@kernel
def _store(stored: Floats2, rows: Ints, loadings: Floats2) -> None:
    for place, row in enumerate(rows):
        common = dot(loadings[place], loadings[place])
        kept = math.sqrt(_LARGEST_COMMON_SHARE / common) if common > _LARGEST_COMMON_SHARE else 1.0
        for column in range(loadings.shape[1]):
            stored[row, column] = kept * loadings[place, column]


def factor_strengths(panel: Panel) -> Floats:
    """Every eigenvalue as a multiple of the noise edge, also those that the loadings have no room for."""
    from scipy.linalg import eigvalsh  # Numpy's would work in double precision, which is slower.

    scores = panel.scores if len(panel.scores) <= panel.scores.shape[1] else panel.scores.T
    products = (scores @ scores.T).T
    values: Floats = eigvalsh(products, overwrite_a=True, check_finite=False, driver="evd").astype(np.float64)
    return values / max(_noise_edge(values, len(panel.scores), panel.effective_bars), 1e-3)


@kernel
def _noise_edge(values: Floats, symbols: int, bars: float) -> float:
    """The noise is the variance that the factors above its edge leave over, so the two are found together."""
    spread = (1 + math.sqrt(symbols / bars)) ** 2
    edge = spread
    for _ in range(8):
        explained = 0.0
        for value in values:
            explained += max(value - edge, 0.0)
        edge = spread * max(1 - explained / symbols, 0.0)
    return edge
