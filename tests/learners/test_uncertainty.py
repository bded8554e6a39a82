import numpy as np
import pytest

from learners.estimators import ConformalBand, VolatilityForecast
from learners.monitoring.scorecard import Scorecard
from learners.ops import NO_SLOT, Ops
from learners.uncertainty import volatility
from state.table import Table


@pytest.mark.parametrize("sd", [0.002, 50])
def test_noise_of_any_size_gets_its_sd_and_an_honest_band(sd):
    noise = np.random.default_rng(0).normal(0, sd, 20_000)
    scale = VolatilityForecast().predict_learn(noise)
    lower, upper = ConformalBand().predict_learn(0, scale, noise).T
    assert np.median(scale[1000:]) == pytest.approx(sd, rel=0.1)
    assert 0.88 < np.mean(((lower <= noise) & (noise <= upper))[100:]) < 0.92


def test_the_band_learns_skewed_errors():
    errors = np.random.default_rng(1).exponential(size=30_000) - 1
    edges = ConformalBand().predict_learn(0, 1, errors)[10_000:]
    np.testing.assert_allclose(edges.mean(axis=0), np.quantile(errors, [0.05, 0.95]), rtol=0.05)


def test_untaught_volatility_is_the_prior_mix_of_plain_weighted_means():
    steps, table = np.random.default_rng(2).standard_t(5, 400), Table(1)
    rows = table.admit(["a"] * len(steps))
    ops = Ops(np.zeros(len(steps), bool), rows, np.ones(len(steps)), np.zeros(len(steps)), rows)
    served = volatility.Volatility(table, "v", 1, 1, 0).run(ops, np.full(len(steps), NO_SLOT), steps)
    weights = (1 - 1 / volatility.MEMORIES[:, None]) ** np.arange(len(steps))[::-1]
    weights /= weights.sum(axis=1, keepdims=True)
    estimates = weights @ steps**2, 2 * weights @ np.minimum(steps, 0) ** 2, np.pi / 2 * (weights @ abs(steps)) ** 2
    assert served[-1] ** 2 == pytest.approx(volatility.PRIOR_MIX @ np.concatenate(estimates))


def test_the_learned_mix_beats_fixed_decays_on_clustered_returns():
    variance, returns = 1.0, []
    for shock in np.random.default_rng(3).standard_normal(20_000):
        returns.append(shock * variance**0.5)
        variance = 0.05 + 0.85 * variance + 0.2 * min(returns[-1], 0) ** 2
    squares = np.square(returns)

    def loss(forecast):
        return np.mean((np.log(forecast) + squares / forecast)[2000:])

    def weighted_mean(decay):
        means = [1.0]
        for square in squares[:-1]:
            means.append(decay * means[-1] + (1 - decay) * square)
        return np.array(means)

    assert loss(VolatilityForecast().predict_learn(returns) ** 2) < min(
        loss(weighted_mean(d)) for d in (0.9, 0.97, 0.99)
    )


def test_single_events_and_arrays_agree():
    returns, keys = np.random.default_rng(4).standard_normal(300), np.arange(300) % 2
    scales = VolatilityForecast().predict_learn(returns, keys)
    edges = ConformalBand().predict_learn(0, scales, returns, keys)
    forecast, band = VolatilityForecast(), ConformalBand()
    for value, key, scale, pair in zip(returns, keys.tolist(), scales, edges, strict=True):
        x = {"centre": 0, "scale": forecast.predict_one(key=key)}
        np.testing.assert_array_equal([x["scale"], *band.predict_one(x, key)], [scale, *pair])
        forecast.learn_one({}, value, key)
        band.learn_one(x, value, key)


def test_scores_match_numpy():
    forecast, noise = np.random.default_rng(5).standard_normal((2, 500))
    label, table = forecast + noise, Table(1)
    card = Scorecard(table, "scores", report_every=200)
    assert card.run(table.admit(["a"] * 500), forecast, label, forecast - 1, forecast + 1).line.tolist() == [199, 399]
    demeaned = [values[1:] - np.cumsum(values)[:-1] / np.arange(1, 500) for values in (forecast, label)]
    scores = card.pooled().record()
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(noise**2)))
    assert scores["skill"] == pytest.approx(1 - np.sum(noise**2) / np.sum(label**2))
    assert scores["pnl"] == pytest.approx(demeaned[0] @ demeaned[1])
    assert scores["coverage"] == pytest.approx(np.mean(abs(noise) <= 1))
