import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LogisticRegression

from learners.models import MODELS, Design
from learners.models.networks import LogisticSettings, NetworkSettings, RbfSettings
from state.table import Table
from tests.learners.harness import delayed, r_squared

NAMES = ["logistic", "svm", "rbf", "network"]
every_model = pytest.mark.parametrize("name", NAMES)


def train(settings, x, y, weights=None, intercept=True, **design):
    """The predictions made before each event was learned, and the learner's table."""
    table = Table(1)
    model = settings.build(table, "m", Design([f"x{i}" for i in range(x.shape[1])], intercept=intercept, **design))
    table.admit(["key"])
    ops, _, x = delayed(x, y.astype(float), weights=weights)
    return model.run(ops, x)[~ops.learn], table


def predictions(name, x, y, **options):
    return train(MODELS[name](), x, y, **options)[0]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def softmax_problem(classes, count=6000):
    x = normal(count, 4)
    return x, (x @ normal(4, classes, seed=1) + np.random.default_rng(2).gumbel(size=(count, classes))).argmax(axis=1)


def log_loss(probabilities, y):
    return -np.log(probabilities[np.arange(len(y)), y]).mean()


@pytest.mark.parametrize(
    "settings", [RbfSettings(), RbfSettings(loss="hinge"), NetworkSettings(), NetworkSettings(penalty="elimination")]
)
def test_hidden_units_beat_ridge_on_friedman(settings):
    x, y = make_friedman1(50_000, noise=1, random_state=0)
    errors = [np.sqrt(np.mean((train(model, x, y)[0][:, 0] - y) ** 2)) for model in (settings, MODELS["ridge"]())]
    assert errors[0] < 0.6 * errors[1]


@every_model
@pytest.mark.parametrize("classes", [2, 5])
def test_probabilities_come_close_to_a_batch_fit(name, classes):
    x, y = softmax_problem(classes)
    served = predictions(name, x, y, classes=16)
    assert not served[0].any()
    assert not served[:, classes:].any()
    np.testing.assert_allclose(served[1:].sum(axis=1), 1)
    batch = LogisticRegression().fit(x, y).predict_proba(x)
    assert log_loss(served[3000:], y[3000:]) < 1.06 * log_loss(batch[3000:], y[3000:])


@every_model
def test_a_reversed_rule_is_relearned(name):
    x = normal(11_000, 3)
    y = (x[:, 0] + 0.2 * normal(11_000, seed=1) > 0) ^ (np.arange(11_000) >= 10_000)
    assert (predictions(name, x, y, classes=2).argmax(axis=1) == y)[-500:].mean() > 0.85


def test_a_kernel_svm_separates_a_ring():
    x = normal(4000, 2)
    y = (x**2).sum(axis=1) > 1.4
    assert (train(RbfSettings(loss="hinge"), x, y, classes=2)[0].argmax(axis=1) == y)[2000:].mean() > 0.95


def test_weights_set_the_odds():
    y = normal(8000, seed=1) > 0
    served = train(LogisticSettings(), normal(8000, 2), y, np.where(y, 3e6, 1e6), classes=2)[0]
    assert served[2000:, 1].mean() == pytest.approx(0.75, abs=0.02)


def test_an_svm_follows_the_median():
    x = normal(8000, 1)
    y = x[:, 0] + 0.3 * normal(8000, seed=1) + 10 * (normal(8000, seed=2) > 1.3)
    assert abs((predictions("svm", x, y)[:, 0] - x[:, 0])[4000:].mean()) < 0.5 * (y - x[:, 0]).mean()


@every_model
def test_units_make_no_difference(name):
    x = normal(1000, 3)
    y = x[:, 0] + normal(1000, seed=1)
    scaled = predictions(name, x * [1e-6, 1, 1e9], y * 1e-4)
    np.testing.assert_allclose(scaled * 1e4, predictions(name, x, y), atol=1e-4)


@every_model
def test_a_feature_that_has_been_zero_makes_no_difference(name):
    x, y = softmax_problem(3, 500)
    padded = np.pad(x, [(0, 0), (0, 2)])
    np.testing.assert_array_equal(predictions(name, padded, y, classes=3), predictions(name, x, y, classes=3))


@every_model
@pytest.mark.parametrize("overlap", [1, 10])
def test_returns_without_signal_cost_little(name, overlap):
    y = 1e-4 * np.convolve(normal(20_000, seed=1), np.ones(overlap), "same")
    assert r_squared(predictions(name, normal(20_000, 10), y, intercept=False, overlap=overlap)[:, 0], y) > -0.02


@pytest.mark.parametrize("name", ["svm", "rbf", "network"])
def test_a_relation_is_learned_after_long_silence(name):
    signal = np.concatenate([np.zeros(100_000), normal(500)])
    served = predictions(name, np.column_stack([signal, signal, np.ones(len(signal))]), 2 * signal)[:, 0]
    assert r_squared(served[-100:], 2 * signal[-100:]) > 0.99


@pytest.mark.parametrize("name", ["svm", "rbf", "network"])
@pytest.mark.parametrize("overlap", [1, 2])
def test_a_thousandfold_change_of_scale_is_followed(name, overlap):
    x = normal(32_000, 2) * np.where(np.arange(32_000) < 30_000, 1, 1000)[:, None]
    y = x[:, 0] - x[:, 1]
    assert r_squared(predictions(name, x, y, overlap=overlap)[-500:, 0], y[-500:]) > 0.95


@every_model
def test_probabilities_survive_hostile_input(name):
    rng = np.random.default_rng(3)
    values = [0.0, 1.0, 2.0, -1.0, 1e-300, 1e59, -1e59, 1e200, np.inf, np.nan]
    x, y, weights = rng.choice(values, (5000, 3)), rng.choice(values, 5000), rng.choice(values, 5000)
    np.testing.assert_allclose(predictions(name, x, y, weights=weights, classes=3)[100:].sum(axis=1), 1)


def test_decay_shrinks_the_hidden_weights_and_elimination_spares_large_ones():
    x, y = make_friedman1(10_000, noise=1, random_state=0)
    free, decayed, eliminated = (
        np.abs(np.frombuffer(train(settings, x, y)[1].columns["m.slopes"].take(np.array([0]))))
        for settings in (
            NetworkSettings(weight_decay=0),
            NetworkSettings(weight_decay=0.1),
            NetworkSettings(weight_decay=0.1, penalty="elimination"),
        )
    )
    assert max(np.median(decayed), np.median(eliminated)) < 0.7 * np.median(free)
    assert eliminated.max() > decayed.max()


@pytest.mark.parametrize("setting", [{"units": 0}, {"shrinkage": np.nan}, {"loss": "huber"}, {"penalty": "l1"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        NetworkSettings(**setting)
