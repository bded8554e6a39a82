import json

import msgspec
import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics import adjusted_rand_score

from learners.risk.portfolio import Portfolio, PortfolioSettings
from learners.risk.portfolio.covariance import Correlations, FactorCovariance
from learners.risk.portfolio.distribution import ReturnDistribution
from learners.risk.portfolio.weights import from_signals, minimum_variance
from state.journal import Journal, complete_copy
from state.table import Table

VOLATILITY = 0.01


def market(bars, symbols, groups=1, seed=0):
    """Returns whose correlation is 0.3 between groups and 0.55 within one, and each symbol's group."""
    random = np.random.default_rng(seed)
    group = np.arange(symbols) % groups
    common = 0.3**0.5 * random.normal(size=(bars, 1)) + 0.5 * random.normal(size=(bars, groups))[:, group]
    return VOLATILITY * (common + 0.45**0.5 * random.normal(size=(bars, symbols))), group


class Book:
    def __init__(self, **settings):
        settings = PortfolioSettings(**settings)
        self.symbols = Table(settings.max_symbols)
        self.tables = {"symbols": self.symbols, "shared": Table.shared()}
        self.portfolio = Portfolio(*self.tables.values(), settings)

    def rows(self, which):
        return self.symbols.admit([f"{number:04}" for number in which])

    def step(self, returns, which=None, volatility=VOLATILITY, beta=1.0, signal=np.nan, cap=np.inf):
        rows = self.rows(range(len(returns)) if which is None else which)
        filled = (np.full(len(rows), value) for value in (volatility, beta, signal, cap))
        return self.portfolio.run(rows, returns, *filled)

    def run(self, returns, **inputs):
        return [self.step(bar, **inputs) for bar in returns]

    def correlation(self, symbols):
        return self.portfolio.correlation(self.rows(range(symbols)))

    def stored(self):
        return [bytes(c.take(table.live_rows())) for table in self.tables.values() for c in table.columns.values()]


def plain(bars):
    return [(bar.sector.tolist(), bar.weight.tolist(), json.dumps(bar.figures, allow_nan=False)) for bar in bars]


def test_correlations_before_shrinkage_are_the_weighted_ones():
    returns, _ = market(100, 8, 2)
    table = Table(8)
    correlations = Correlations(table, PortfolioSettings(correlation_half_life=20))
    rows = table.admit(list("abcdefgh"))
    for bar, values in enumerate(returns):
        correlations.learn(bar, rows, values, np.full(8, 2 * VOLATILITY))
    scores = correlations.panel(99, rows).scores
    expected = sum(0.5 ** (age / 20) * np.outer(returns[-1 - age], returns[-1 - age]) for age in range(60))
    scale = np.sqrt(np.diag(expected))
    np.testing.assert_allclose(scores @ scores.T, expected / np.outer(scale, scale), atol=1e-5)


@pytest.mark.parametrize(("bars", "symbols"), [(30, 200), (300, 100), (300, 30)])
def test_shrunk_correlations_are_positive_definite_and_beat_the_sample(bars, symbols):
    returns, group = market(bars, symbols, 4)
    book = Book()
    last = book.run(returns)[-1]
    truth = 0.3 + 0.25 * (group[:, None] == group) + 0.45 * np.eye(symbols)
    matrix = book.correlation(symbols)
    assert np.linalg.eigvalsh(matrix)[0] > 0.1
    assert np.linalg.norm(matrix - truth) < np.linalg.norm(np.corrcoef(returns.T) - truth)
    assert np.abs(matrix - truth).mean() < 1.2 / bars**0.5
    assert last.figures["mean_correlation"] == pytest.approx(matrix[np.triu_indices(symbols, 1)].mean())


@pytest.mark.parametrize("kind", ["twins", "flat", "silent"])
@pytest.mark.parametrize("symbols", [0, 1, 2, 6])
def test_degenerate_universes_stay_finite(kind, symbols):
    same = np.repeat(market(60, 1)[0], symbols, axis=1)
    book = Book(sectors=3)
    bars = book.run({"twins": same, "flat": 0 * same, "silent": np.nan * same}[kind])
    assert plain(bars)
    assert (np.linalg.eigvalsh(book.correlation(symbols)) > 1e-3).all()
    assert bars[-1].weight.sum() == pytest.approx(float(symbols > 0 and kind != "silent"))


def test_a_split_barely_moves_correlations_or_value_at_risk():
    returns, _ = market(300, 30, 3)
    clean, split = Book(), Book()
    expected = clean.run(returns)[-1].figures["value_at_risk"]
    returns[250, 0] += np.log(0.25)
    assert split.run(returns)[-1].figures["value_at_risk"] == pytest.approx(expected, rel=0.2)
    assert np.abs(clean.correlation(30) - split.correlation(30)).max() < 0.08


def test_a_newcomer_waits_and_is_not_taken_for_a_hedge():
    returns, _ = market(340, 30)
    book = Book()
    book.run(returns[:300, :29])
    bars = book.run(returns[300:])
    assert (bars[10].sector[-1], bars[10].weight[-1]) == (-1, 0)
    assert bars[-1].sector[-1] >= 0
    assert book.correlation(30)[-1, :-1].mean() == pytest.approx(0.55, abs=0.12)


def test_a_symbol_that_was_away_equals_one_that_missed_those_bars():
    returns, _ = market(120, 10)
    away, missed = Book(correlation_half_life=10), Book(correlation_half_life=10)
    returns[100:110, 9] = np.nan
    missed.run(returns)
    away.run(returns[:100]), away.run(returns[100:110, :9]), away.run(returns[110:])
    assert bytes(away.symbols.columns["correlation.scores"].array) == bytes(
        missed.symbols.columns["correlation.scores"].array
    )


@pytest.mark.parametrize("back", [300, 325, 350, 375])
def test_a_symbol_that_returns_has_its_correlations_at_once(back):
    returns, group = market(400, 30, 3)
    book = Book()
    book.run(returns[:200]), book.run(returns[200:back, :29]), book.step(returns[back])
    assert np.abs(book.correlation(30)[29] - 0.3 - 0.25 * (group == group[29]))[:29].max() < 0.25


@pytest.mark.parametrize(("symbols", "groups"), [(30, 1), (30, 3), (30, 5), (200, 12), (750, 30)])
def test_planted_sectors_are_found_counted_and_keep_their_ids(symbols, groups):
    returns, group = market(500, symbols, groups)
    bars = Book().run(returns)
    assert adjusted_rand_score(group, bars[-1].sector) > 0.95
    assert (bars[-1].sector == bars[-100].sector).mean() > 0.9


def test_a_symbol_that_changes_sector_moves_alone():
    returns, _ = market(500, 40, 4)
    returns[200:, [0, 1]] = returns[200:, [1, 0]]
    bars = Book(sectors=4, correlation_half_life=60).run(returns)
    assert bars[-1].sector.tolist() == bars[199].sector[[1, 0, *range(2, 40)]].tolist()


@pytest.mark.parametrize("seed", range(60))
def test_minimum_variance_agrees_with_a_general_solver(seed):
    random = np.random.default_rng(seed)
    loadings = random.uniform([0.3, -0.3, -0.3], [0.9, 0.3, 0.3], (15, 3))
    volatility = random.uniform(0.5, 3, 15)
    covariance = FactorCovariance(loadings * volatility[:, None], (1 - (loadings**2).sum(axis=1)) * volatility**2)
    matrix = covariance.exposures @ covariance.exposures.T + np.diag(covariance.specific)
    upper = random.uniform(0.6, 1.4, 15) * random.choice([0.09, 0.2, 5])
    upper[0] = 0
    lower = -upper * (seed % 2)
    weights = minimum_variance(covariance, lower, upper)
    best = minimize(
        lambda w: w @ matrix @ w,
        upper / upper.sum(),
        bounds=list(zip(lower, upper, strict=True)),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-11,
    )
    assert weights.sum() == pytest.approx(1)
    assert ((lower <= weights) & (weights <= upper)).all()
    assert weights @ matrix @ weights <= best.fun * (1 + 1e-6)


def test_what_the_caps_cannot_hold_stays_cash():
    assert Book().run(market(30, 5)[0], cap=0.1)[-1].weight.tolist() == [0.1] * 5


@pytest.mark.parametrize("seed", range(40))
def test_signal_weights_keep_every_limit(seed):
    random = np.random.default_rng(seed)
    count = random.integers(5, 200)
    sector, beta = random.integers(0, 6, count), random.normal(1, 0.5, count)
    cap, signal = 10 ** random.uniform(-3, 0, count), random.normal(size=count) + random.normal(size=6)[sector]
    weights = from_signals(signal, beta, sector, cap, 0.05)
    assert abs(weights @ beta) < 1e-9
    assert (np.abs(weights) <= cap).all()
    assert np.abs(np.bincount(sector, weights)).max() <= 0.05 + 1e-12
    assert np.abs(weights).sum() <= 1 + 1e-12
    assert weights @ signal > 0


def test_signals_are_sized_by_volatility_and_their_absence_means_no_position():
    returns, _ = market(31, 5)
    book = Book(sectors=1)
    last = book.run(returns[:30], volatility=[0.01, 0.01, 0.02, 0.02, 0.01], signal=[1, -1, 1, -1, np.nan])[-1]
    np.testing.assert_allclose(last.weight, [1 / 3, -1 / 3, 1 / 6, -1 / 6, 0])
    after = book.step(returns[30])
    assert after.figures["realised_return"] == pytest.approx(last.weight @ np.expm1(returns[30]))
    assert not after.weight.any()
    assert after.figures["value_at_risk"] is None


def test_value_at_risk_is_calibrated_though_tails_are_heavy_and_volatility_is_misjudged():
    returns = 2 * market(3000, 10)[0] / np.sqrt(np.random.default_rng(1).chisquare(5, (3000, 1)) / 3)
    figures = [bar.figures for bar in Book().run(returns)][20:]
    limit, shortfall = (np.array([f[key] for f in figures[:-1]]) for key in ("value_at_risk", "expected_shortfall"))
    loss = -np.array([f["realised_return"] for f in figures[1:]])
    assert (figures[-1]["breaches"], figures[-1]["bars"]) == ((loss > limit).sum(), len(loss))
    assert 0.04 < (loss > limit).mean() < 0.06
    assert loss[loss > limit].mean() == pytest.approx(shortfall.mean(), rel=0.12)
    assert list(figures[-1]["quantiles"].values()) == sorted(figures[-1]["quantiles"].values())


def test_the_ranking_holds_the_latest_scores_in_order_even_with_ties():
    table = Table.shared()
    distribution = ReturnDistribution(table, PortfolioSettings())
    scores, ranked = (table.columns[f"distribution.{name}"].array[0] for name in ("scores", "ranked"))
    for realised in np.random.default_rng(0).standard_t(2, 2500).round().tolist():
        bars = distribution.run(realised, 1.0)["bars"]
        assert np.array_equal(ranked[:bars], np.sort(scores[:bars]))


def test_row_numbers_capacity_and_a_restore_change_no_byte():
    returns, _ = market(150, 24, 3)
    returns[np.random.default_rng(2).random(returns.shape) < 0.1] = np.nan

    def play(book, bars):
        for bar in bars:
            if bar == 70:
                book.symbols.delete(book.rows([0, 1]))
            which = range(20) if bar < 70 else range(2, 24)
            yield book.step(returns[bar, which], which)

    straight, shuffled, restored = (Book(correlation_half_life=20) for _ in range(3))
    shuffled.rows(range(500, -1, -1))
    expected = plain(play(straight, range(150)))
    assert plain(play(shuffled, range(150))) == expected

    first = Book(correlation_half_life=20)
    list(play(first, range(83)))
    Journal(restored.tables).load(complete_copy(first.tables, {}).as_checkpoint())
    assert plain(play(restored, range(83, 150))) == expected[83:]
    assert restored.stored() == straight.stored()


def test_a_bar_marks_what_it_changes():
    book = Book()
    rows = book.rows(range(3))
    for table in book.tables.values():
        table.changed[:] = False
    book.portfolio.run(rows, *np.ones((5, 3)))
    assert book.symbols.changed[rows].all()
    assert book.tables["shared"].changed[0]


def test_a_small_universe_has_a_small_state():
    book = Book()
    book.run(market(30, 30)[0])
    assert sum(map(len, book.stored())) < 150_000


@pytest.mark.parametrize("settings", [{"sectors": 0}, {"confidence": 1}, {"max_weight": 0}, {"sector": 3}])
def test_wrong_settings_are_refused_by_name(settings):
    with pytest.raises(msgspec.ValidationError, match=next(iter(settings))):
        msgspec.convert(settings, PortfolioSettings)
