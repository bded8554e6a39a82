import doctest
import pickle
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from river import checks

from learners.estimators import (
    Autocorrelation,
    Classifier,
    Covariance,
    Mean,
    Regressor,
    Sum,
    Variance,
    driver,
    regressor,
)
from learners.models import MODELS

CHOICES = [*(name for name in MODELS if name != "river"), [{"kind": "ridge", "half_life": 20}, "ridge", "zero"]]
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
Y = 5 + X @ [1, -2, 0] + 0.1 * rng.normal(size=300)
KEYS, WEIGHTS, TIMES = rng.choice(["a", "b", ""], 300), rng.uniform(0, 2, 300), np.arange(300) * 1000


@pytest.mark.parametrize("model", [*map(Regressor, CHOICES), Mean(), Autocorrelation()], ids=str)
def test_rivers_checks(model):
    checks.check_estimator(model)


@pytest.mark.parametrize("models", CHOICES, ids=str)
def test_single_events_and_arrays_agree_across_pickling(models, monkeypatch):
    monkeypatch.setattr(driver, "_EVENTS_PER_CALL", 64)
    model, predictions = Regressor(models), []
    for event, (x, y, key, weight) in enumerate(zip(X, Y, KEYS, WEIGHTS, strict=True)):
        features = dict(list(enumerate(x))[:: (-1) ** event])
        predictions.append(model.predict_one(features, key))
        model.learn_one(features, y, weight, key=key)
        if event % 70 == 0:
            model = pickle.loads(pickle.dumps(model))
    batch = Regressor(models)
    assert batch.predict_learn(X, Y, KEYS, WEIGHTS).tolist() == predictions
    assert batch.predict(X, KEYS).tolist() == model.predict(X, KEYS).tolist()


@pytest.mark.parametrize("models", ["ridge", "knn", ["ridge", "mean"]], ids=str)
def test_labels_that_wait_reach_their_keys_as_the_table_grows(models):
    keys, single, batch = np.arange(300) // 40, Regressor(models), Regressor(models)
    for x, y, key in zip(X.tolist(), Y.tolist(), keys.tolist(), strict=True):
        single.learn_one(dict(enumerate(x)), y, key=key)
    batch.predict_learn(X, Y, keys)
    assert single.predict(X, keys).tolist() == batch.predict(X, keys).tolist()
    assert single.predict_one(dict(enumerate(X[0])), key=0) != 0
    assert single.predict_one(dict(enumerate(X[0])), key="stranger") == 0


def test_a_dict_of_the_usual_size_may_still_bring_a_new_feature():
    model = Regressor()
    model.learn_one({"a": 1.0, "b": 2.0}, 1.0)
    sparse = defaultdict(float, a=2.0, c=1.0)
    model.learn_one(sparse, 2.0)
    model.learn_one({"a": 1.0, "b": 2.0, "d": 3.0}, 1.0)
    assert list(model.coefficients()) == ["a", "b", "c", "d"]
    model.predict_one(sparse)
    assert list(sparse) == ["a", "c"]


def test_a_new_feature_was_zero_until_it_came():
    x = X * (np.arange(300)[:, None] >= [0, 0, 100])
    sparse, dense = Regressor(), Regressor()
    for line, y in zip(x, Y, strict=True):
        sparse.learn_one({name: value for name, value in enumerate(line) if value}, y)
    dense.predict_learn(x, Y)
    assert sparse.coefficients() == dense.coefficients()


def test_columns_are_matched_by_name_and_none_is_unknown():
    model = Regressor(lag_groups=[["z", "y"]])
    model.predict_learn(X + 100, Y, names=["x", "y", "z"])
    assert model.coefficients() == pytest.approx({"x": 1, "y": -2, "z": 0}, abs=0.03)
    assert model.predict_one({"x": 101, "y": None, "z": 100}) == pytest.approx(6, abs=0.3)
    assert model.predict([[100, 101, 100]], names=["z", "x", "y"]) == pytest.approx([6], abs=0.05)


def test_predicting_changes_nothing():
    model = Regressor()
    model.learn_one({"x": 1.0}, 2.0)
    before = pickle.dumps(model)
    assert model.predict_one({"x": 3.0, "new": 1.0}, key="stranger") == 0
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_one({"new": 1}, np.nan), "`y` must be a finite number"),
        (lambda m: m.learn_one({0: 1}, None), "`y` must be a finite number"),
        (lambda m: m.learn_one({"new": "text"}, 1), "feature 'new' must be a number"),
        (lambda m: m.learn_one({0: 1j}, 1), "feature 0 must be a number"),
        (lambda m: m.predict_one({0: np.ones(2)}), "feature 0 must be a number"),
        (lambda m: m.learn_one({"new": 1}, 1, w=-1), "negative"),
        (lambda m: m.learn_one(dict.fromkeys(range(1001), 1), 1), "at most 1000 features"),
        (lambda m: m.predict_learn(X[:, 0], Y), r"shape \(events, features\)"),
        (lambda m: m.predict_learn(X[:, :2], Y), "2 unnamed columns"),
        (lambda m: m.predict_learn(X, Y[1:]), r"`y` must have shape \(300,\)"),
        (lambda m: m.predict_learn(X, np.r_[Y[1:], np.inf]), r"`y\[299\]` must be a finite"),
        (lambda m: m.predict_learn(X, Y, weights=-WEIGHTS, names="abc"), "negative"),
        (lambda m: m.predict_learn(X, Y, keys=Y, names="abc"), "strings or integers"),
        (lambda m: m.predict_learn(X, Y, ts_us=Y), "whole microseconds"),
        (lambda m: Regressor(halflife=3), "Its settings: half_life"),
        (lambda m: Regressor(half_life="5s").learn_one({}, 1), "pass `ts_us`"),
        (lambda m: Mean("5s").predict_learn(Y), "pass `ts_us`"),
        (lambda m: Autocorrelation(lag=0), "`lag`"),
        (lambda m: Covariance().learn_one({}, 1), "one feature"),
    ],
)
def test_bad_input_is_explained_and_teaches_nothing(call, message):
    model = Regressor()
    model.predict_learn(X, Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert pickle.dumps(model) == before


def test_too_many_keys_are_refused(monkeypatch):
    monkeypatch.setattr(driver, "MAX_KEYS", 2)
    with pytest.raises(ValueError, match="at most 2 keys"):
        Mean().predict_learn(Y, KEYS)


@pytest.mark.parametrize("statistic", [Sum, Mean, Variance, Autocorrelation, Covariance])
def test_statistics_agree_across_their_interfaces(statistic):
    series = [X[:, 0], Y] if statistic is Covariance else [Y]
    updated, taught, values = statistic(half_life="20ms"), statistic(half_life="20ms"), []
    for event, key in enumerate(KEYS):
        values.append(updated.get(key))
        updated.update(*(column[event] for column in series), WEIGHTS[event], TIMES[event], key)
        taught.learn_one({"x": X[event, 0]}, Y[event], WEIGHTS[event], TIMES[event], key)
    batch = statistic(half_life="20ms").predict_learn(*series, KEYS, WEIGHTS, TIMES.astype("datetime64[us]"))
    assert np.array_equal(batch, values, equal_nan=True)
    assert taught.predict_one({}, "a") == updated.get("a")


def test_the_examples_run():
    manual = Path(__file__).parents[3] / "docs" / "learners.md"
    for result in doctest.testfile(str(manual), module_relative=False), doctest.testmod(regressor):
        assert result.attempted
        assert not result.failed


def test_probabilities_of_arrays_equal_those_of_single_events():
    model = Classifier("ridge")
    model.predict_learn(X, np.where(Y > 5, "high", "low"))
    singly = [model.predict_proba_one(dict(enumerate(x))) for x in X[:20]]
    expected = [[chances[label] for label in model.classes] for chances in singly]
    np.testing.assert_allclose(model.predict_proba(X[:20]), expected)


def test_blend_weights_follow_the_order_of_the_models():
    model = Regressor(["zero", "ridge"])
    model.predict_learn(X, Y)
    np.testing.assert_allclose(model.blend_weights(), [0, 1], atol=0.05)
