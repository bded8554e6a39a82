import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

from learners.models.lasso import ElasticNetSettings, LassoSettings
from tests.learners.harness import fit


def sparse_problem(count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 12)) + 0.7 * rng.normal(size=(count, 1))
    return x, 5 + 3 * x[:, 0] - 2 * x[:, 1] + x[:, 2] + rng.normal(size=count)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("decay", [1.0, 0.99])
def test_coefficients_and_zeros_are_scikit_learns(l1_ratio, decay):
    x, y = sparse_problem(600)
    x = x * np.logspace(-6, 9, 12)
    weights = np.random.default_rng(1).uniform(0.5, 2, 600)
    shared = {"alpha": 0.05, "decay": decay, "solve_every": 1}
    settings = LassoSettings(**shared) if l1_ratio == 1 else ElasticNetSettings(l1_ratio=l1_ratio, **shared)
    ours = fit([settings], x, y, weights=weights, intercept=True)[0].coefficients(0)

    weights = weights * decay ** np.arange(600)[::-1]
    both = np.column_stack([y, x])
    scale = np.sqrt(np.diag(np.cov(both.T, aweights=weights, ddof=0)))
    both = both / scale
    reference = ElasticNet(alpha=0.05, l1_ratio=l1_ratio, tol=1e-12).fit(both[:, 1:], both[:, 0], weights).coef_
    np.testing.assert_allclose(ours * scale[1:] / scale[0], reference, atol=1e-5)
    assert (reference == 0).any()
    assert ((ours == 0) == (reference == 0)).all()


def test_the_default_penalty_drops_unrelated_features_and_keeps_the_rest():
    coefficients = fit(["lasso"], *sparse_problem(5000), intercept=True)[0].coefficients(0)
    np.testing.assert_allclose(coefficients[:3], [3, -2, 1], atol=0.1)
    assert (coefficients[3:] == 0).sum() >= 4


@pytest.mark.parametrize("name", ["lasso", "elastic_net"])
def test_an_exact_relation_is_learned_after_silence_with_repeated_and_constant_features(name):
    signal = np.concatenate([np.zeros(20_000), np.random.default_rng(2).normal(size=500)])
    x = np.column_stack([signal, signal, np.ones(len(signal))])
    np.testing.assert_allclose(fit([name], x, 2 * signal)[1][-100:, 0], 2 * signal[-100:], rtol=0.01)


@pytest.mark.parametrize("setting", [{"alpha": -1}, {"l1_ratio": 2}, {"solve_every": 0}, {"decay": 2}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        ElasticNetSettings(**setting)
