import math

import numpy as np
import pytest

from learners.models import Design, RidgeSettings
from learners.models.base import Describable
from learners.models.trees import BaggingSettings, BoostingSettings, ForestSettings, TreeSettings
from state.table import Table
from tests.learners.harness import delayed

every_model = pytest.mark.parametrize("model", [TreeSettings, BaggingSettings, ForestSettings, BoostingSettings])


def train(settings, x, y, weights=None, names=None, **design):
    table = Table(1)
    names = names or [f"x{i}" for i in range(x.shape[1])]
    learner = settings.build(table, "model", Design(names, intercept=True, **design))
    table.admit(["key"])
    ops, _, lines = delayed(x, y.astype(float), weights=weights)
    out = learner.run(ops, lines)[~ops.learn]
    return learner, out if design.get("classes") else out[:, 0]


def rmse(predictions, y):
    return np.sqrt(np.mean((predictions - y) ** 2))


def friedman(count):
    rng = np.random.default_rng(0)
    x = rng.random((count, 10))
    signal = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return x, signal + rng.normal(size=count)


@every_model
def test_ridge_is_beaten_on_friedman(model):
    x, y = friedman(50_000)
    assert rmse(train(model(), x, y)[1], y) < 0.85 * rmse(train(RidgeSettings(), x, y)[1], y)


@every_model
def test_scale_does_not_matter(model):
    x, y = friedman(3000)
    scaled = train(model(), x * 2.0**30, y * 2.0**-20)[1]
    assert scaled * 2.0**20 == pytest.approx(train(model(), x, y)[1])


@every_model
def test_a_full_tree_reuses_its_nodes_after_drift(model):
    x, y = friedman(30_000)
    x[15_000:] = x[15_000:, ::-1].copy()
    learner, predictions = train(model(max_leaves=24), x, y)
    assert rmse(predictions[-3000:], y[-3000:]) < 1.25 * rmse(predictions[12_000:15_000], y[12_000:15_000])
    for nodes in learner.state.arrays.nodes[0]:
        reached, lines = [0], []
        for place in reached:
            left = nodes[place]["left"]
            reached += [left, left + 1] if left else []
            lines += [] if left else [nodes[place]["line"]]
        assert sorted(reached[1:]) == np.flatnonzero(nodes["used"]).tolist()
        assert len(set(lines)) == len(lines)


@every_model
def test_missing_values_and_one_hot_features_carry_signal(model):
    rng = np.random.default_rng(1)
    category, missing = rng.integers(20, size=10_000), rng.random(10_000) < 0.3
    x = np.column_stack([np.where(missing, np.nan, rng.normal(size=10_000)), np.eye(20)[category]])
    y = np.where(missing, 1.0, -1.0) * np.where(category < 3, 2.0, -1.0)
    assert rmse(train(model(), x, y)[1][-2000:], y[-2000:]) < 0.35 * y.std()


@every_model
def test_classes_get_probabilities_once_seen(model):
    x = np.random.default_rng(2).normal(size=(8000, 3))
    y = np.where(x[:, 2] > 0.8, 2, x[:, 0] * x[:, 1] > 0)
    _, probabilities = train(model(), x, y, classes=5)
    assert not probabilities[0].any()
    assert not probabilities[:, 3:].any()
    assert probabilities[1:].sum(axis=1) == pytest.approx(1)
    assert (probabilities.argmax(axis=1) == y)[-2000:].mean() > 0.88


@every_model
def test_weights_move_the_prediction(model):
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(6000, 2)), rng.integers(2, size=6000)
    assert train(model(), x, y, weights=1.0 + 3 * y)[1][1000:].mean() == pytest.approx(0.8, abs=0.05)


@every_model
def test_noise_is_hardly_chased(model):
    rng = np.random.default_rng(4)
    x, y = rng.normal(size=(10_000, 5)), 1e-4 * rng.normal(size=10_000)
    assert rmse(train(model(), x, y)[1], y) < 1.02 * y.std()


def test_tracking_follows_a_hidden_level_unless_labels_overlap():
    rng = np.random.default_rng(5)
    x, y = rng.normal(size=(4000, 2)), rng.normal(size=4000).cumsum()
    assert rmse(train(TreeSettings(), x, y)[1], y) < 0.7 * rmse(train(TreeSettings(tracking=False), x, y)[1], y)
    on, off = (train(TreeSettings(tracking=tracking), x, y, overlap=5)[1] for tracking in (True, False))
    assert (on == off).all()


def test_the_printed_rules_give_the_predictions():
    x, y = friedman(5001)
    predicted = train(TreeSettings(max_leaves=8, tracking=False), x, y)[1][-1]
    learner, _ = train(TreeSettings(max_leaves=8, tracking=False), x[:-1], y[:-1])
    assert isinstance(learner, Describable)
    event = {f"x{i}": value for i, value in enumerate(x[-1])} | {"missing": False}
    rules = [line.removeprefix("if ").split(": ") for line in learner.describe(0)]
    (formula,) = [formula for conditions, formula in rules if eval(conditions, event)]
    assert 1 < len(rules) <= 8
    assert eval(formula, event) == pytest.approx(predicted, abs=0.3)


def test_rules_name_classes_and_escape_control_characters():
    x = np.random.default_rng(6).normal(size=(500, 1))
    text = "".join(train(TreeSettings(), x, x[:, 0] > 0, names=["a\x1b"], classes=2)[0].describe(0, ["no", "yes"]))
    assert "P('yes') = " in text
    assert text.isprintable()


def test_the_seed_decides_the_forest():
    x, y = friedman(500)
    first, again, other = (train(ForestSettings(seed=seed), x, y)[1] for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()


def test_a_default_forest_takes_about_a_megabyte():
    learner, _ = train(ForestSettings(), np.zeros((1, 12)), np.zeros(1))
    assert sum(array[0].nbytes for array in learner.state.arrays) < 1.1e6


@pytest.mark.parametrize("bad", [{"trees": 0}, {"learning_rate": math.nan}, {"max_depth": 99}, {"max_leaves": 50_000}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        BoostingSettings(**bad)
