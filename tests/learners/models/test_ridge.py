import numpy as np
import pytest

from learners.models import RidgeSettings
from tests.learners.harness import fit

NO_PRIORS = {"shrinkage": 0, "smoothness": 0, "sign_shrinkage": 0}


def reference(x, y, weights, ages, settings):
    """Solves from the whole history after each event. `ages` are in half-lives, and all columns are lags."""
    width = x.shape[1]
    differences = np.diff(np.eye(width), axis=0)
    beta, signs, predictions = np.zeros(width), [], [0.0]
    for count in range(1, len(y)):
        faded = 0.5 ** (ages[count - 1] - ages[:count])
        w = weights[:count] * faded
        x_mean, y_mean = (np.average(v[:count], 0, w) * settings.intercept for v in (x, y))
        a, b = (x[:count] - x_mean) * np.sqrt(w)[:, None], (y[:count] - y_mean) * np.sqrt(w)
        if count > settings.intercept:
            scale = np.linalg.norm(a, axis=0)
            noise = min(1, np.sum((b - a @ beta) ** 2) / (b @ b))
            wavering = 1 - np.average(signs, 0, faded[:-1] ** 0.25) ** 2 if signs else np.zeros(width)
            prior = settings.shrinkage * np.eye(width) + settings.smoothness * differences.T @ differences
            prior = noise * prior * (w @ w) / w.sum() ** 2 + np.diag(settings.sign_shrinkage * noise**2 * wavering)
            beta = np.linalg.solve((a / scale).T @ (a / scale) + prior, (a / scale).T @ b) / scale
        signs.append(np.sign(beta))
        predictions.append(y_mean + (x[count] - x_mean) @ beta)
    return np.array(predictions)


def planted(beta, count, noise, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, len(beta)))
    return x, x @ beta + noise * rng.normal(size=count)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("half_life", [40.0, "40us"])
def test_matches_numpy(intercept, half_life):
    rng = np.random.default_rng(0)
    x, y = planted([1.0, 0.5, 0.0], 200, 1.0)
    weights, ts_us = rng.uniform(0.2, 3, 200), np.cumsum(rng.integers(3, size=200)) - 99
    settings = RidgeSettings(half_life=half_life, intercept=intercept, solve_every=1)
    ages = (ts_us if settings.timed else np.arange(200)) / 40
    _, predictions = fit([settings], x + 1, y, weights=weights, ts_us=ts_us, lag_groups=[[0, 1, 2]])
    assert predictions[:, 0] == pytest.approx(reference(x + 1, y, weights, ages, settings), abs=1e-6)


def test_held_events_add_up_to_weighted_least_squares():
    x, y = planted([1.0, -2.0, 0.5], 3000, 1.0)
    _, predictions = fit([RidgeSettings(decay=0.999, solve_every=7, **NO_PRIORS)], x, y)
    exact = []
    for count in range(2993, 3000):
        root = np.sqrt(0.999 ** np.arange(count)[::-1])
        exact.append(x[-1] @ np.linalg.lstsq(x[:count] * root[:, None], y[:count] * root)[0])
    assert np.abs(np.array(exact) - predictions[-1, 0]).min() < 1e-7


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("columns", [lambda v: [v], lambda v: [v, np.ones_like(v)], lambda v: [v, v]])
@pytest.mark.parametrize("before", [0, 300])
def test_a_long_silence_winds_nothing_up(intercept, columns, before):
    rng = np.random.default_rng(0)
    v = np.r_[rng.normal(size=before), np.zeros(100_000), rng.normal(size=500)]
    _, predictions = fit([RidgeSettings(decay=0.99, intercept=intercept)], np.stack(columns(v), 1), 2 * v)
    assert np.isfinite(predictions).all()
    assert predictions[-400:, 0] == pytest.approx(2 * v[-400:], rel=0.01)


def test_scales_do_not_matter():
    x, y = planted([1.0, -1.0, 0.5, 0.0], 2000, 1.0)
    models, lags = [RidgeSettings(intercept=True)], [[0, 1, 2]]
    plain = fit(models, x, y, lag_groups=lags)[1]
    scaled = fit(models, (x + 1000) * [1e-6, 1, 1e4, 1e9], y * 1e-5, weights=np.full(2000, 1e8), lag_groups=lags)[1]
    assert scaled * 1e5 == pytest.approx(plain, abs=1e-7)


def test_a_missing_feature_counts_as_its_mean():
    x, y = planted([1.0, 2.0], 4000, 0.1)
    holed = x + 1e4
    holed[:50, 1] = holed[::100, 1] = np.nan
    model, predictions = fit([RidgeSettings(intercept=True)], holed, y)
    assert model.coefficients(0) == pytest.approx([1, 2], rel=0.03)
    assert predictions[3000::100, 0] == pytest.approx(x[3000::100, 0], abs=0.2)


def mean_error(beta, prior, **design):
    settings = RidgeSettings(**(NO_PRIORS | prior))
    fits = (fit([settings], *planted(beta, 300, 2.0, seed), **design)[0] for seed in range(10))
    return np.mean([np.sum((model.coefficients(0) - beta) ** 2) for model in fits])


def test_shrinkage_helps_with_small_coefficients():
    beta = np.tile([0.05, -0.05], 6)
    assert mean_error(beta, {"shrinkage": 300}) < 0.5 * mean_error(beta, {})


def test_smoothness_helps_with_smooth_lags():
    beta = np.linspace(0.4, 0.1, 12)
    assert mean_error(beta, {"smoothness": 1000}, lag_groups=[range(12)]) < 0.5 * mean_error(beta, {})


def test_a_coefficient_that_keeps_changing_sign_shrinks_and_a_steady_one_does_not():
    x, y = planted([0.5, 0.0], 12_000, 1.0)
    y += 0.5 * x[:, 1] * (-1) ** (np.arange(12_000) // 400)
    free, held = (
        fit([RidgeSettings(half_life=150, **(NO_PRIORS | {"sign_shrinkage": strength}))], x, y)[0].coefficients(0)
        for strength in (0, 5)
    )
    assert held[0] == pytest.approx(free[0], rel=0.1)
    assert abs(held[1]) < 0.4 * abs(free[1])


def test_a_feature_that_was_stuck_for_long_returns_without_a_wild_prediction():
    x, y = planted([1.0, 0.0], 30_000, 1.0)
    x[1000:-100, 1] = 0.3
    _, predictions = fit([RidgeSettings(decay=0.99, intercept=True)], x + 7, y)
    assert np.abs(predictions[-100:]).max() < 20
