import numpy as np
import pytest
from river import checks, datasets, evaluate, metrics

from learners.estimators import Classifier, Regressor
from learners.models import COMBINERS, MODELS, Design, Ensemble
from state.table import Table
from tests.learners.harness import delayed, r_squared

rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 2))


def combined(models, combine, y, classes=0):
    table = Table(1)
    ensemble = Ensemble(table, "m", models, Design(["a", "b"], intercept=True, classes=classes), 1, combine)
    table.admit([""])
    work = delayed(X, y)
    answers, asked = ensemble.run(*work), ~work[0].learn
    return answers[asked], None if ensemble.spread is None else ensemble.spread[asked]


def test_baselines_average_and_vote_match_numpy():
    y = X[:, 0] + 3
    answers, _ = combined(["ridge", "mean", "last"], "average", y)
    np.testing.assert_allclose(answers[1:, 2], np.cumsum(y)[:-1] / np.arange(1, len(y)))
    np.testing.assert_array_equal(answers[1:, 3], y[:-1])
    np.testing.assert_allclose(answers[:, 0], answers[:, 1:].mean(axis=1))
    answers, _ = combined(["ridge", "mean", "last"], "vote", y)
    np.testing.assert_array_equal(answers[:, 0], np.median(answers[:, 1:], axis=1))


def test_a_vote_on_classes_counts_the_members():
    answers, _ = combined(["ridge", "mean", "last"], "vote", 1.0 * (X[:, 0] > 1), classes=2)
    np.testing.assert_allclose(answers[100:, 1], (answers[100:, 3::2] > 0.5).mean(axis=1))


def test_stacking_can_weigh_a_member_negatively():
    y = (-1.0) ** np.arange(len(X)) + 0.1 * X[:, 0]
    assert r_squared(combined(["mean", "last"], "stack", y)[0][:, 0], y) > 0.95
    assert r_squared(combined(["mean", "last"], "blend", y)[0][:, 0], y) < 0.01


def test_gated_experts_find_two_regimes_and_their_noise():
    calm = X[:, 0] > 0
    y = np.where(calm, 2 * X[:, 1], -2 * X[:, 1]) + np.where(calm, 0.1, 1.0) * rng.normal(size=len(X))
    answers, spread = combined(["ridge", "ridge"], "gate", y)
    late = np.arange(len(X)) > 10_000
    assert r_squared(answers[late, 0], y[late]) > 0.75
    assert np.median(spread[late & calm]) < 0.25
    assert np.median(spread[late & ~calm]) == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("combine", COMBINERS)
def test_each_way_runs_in_rivers_evaluation(combine):
    model = Classifier(["ridge", {"kind": "ridge", "half_life": 200}, "mean"], combine=combine)
    assert evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.85
    model = Regressor(["ridge", "last"], combine=combine)
    assert evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get() < 1


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"river", "zero"}))
def test_classifiers_pass_rivers_checks(name):
    checks.check_estimator(Classifier(name))


def test_single_events_and_arrays_give_the_same_classes():
    labels = np.array(["a", "b", "c"])[np.digitize(X[:300, 0], [-0.5, 0.5])]
    whole, single = Classifier("ridge"), Classifier("ridge")
    for line, label, chances in zip(X, labels.tolist(), whole.predict_learn(X[:300], labels), strict=False):
        given = single.predict_proba_one(dict(enumerate(line)))
        np.testing.assert_allclose([given.get(name, 0) for name in whole.classes], chances)
        single.learn_one(dict(enumerate(line)), label)
    with pytest.raises(ValueError, match="max_classes"):
        Classifier("ridge", max_classes=2).predict_learn(X[:300], labels)
