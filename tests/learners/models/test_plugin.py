import json
import pickle
import random
import sys

import msgspec
import numpy as np
import pytest
from river import linear_model, naive_bayes, optim, preprocessing

from learners.models import resolve_models
from learners.models.plugin import RiverSettings
from learners.models.plugin.signing import KEY_VARIABLE
from state.errors import CheckpointError, UsageError
from stream.records import Records
from stream.settings import Definition, SettingsChangedError
from stream.task import Task
from tests.learners.harness import delayed, ensemble, fit, restore, select, stored

KEY = "a key for these tests"
LINEAR = "river.preprocessing.StandardScaler | linear_model.LinearRegression"
X = np.random.default_rng(0).normal(size=(300, 2))
Y = X[:, 0] - X[:, 1] + 3
ROWS = [{"x0": a, "x1": b} for a, b in X.tolist()]
calls = []


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    calls.clear()


class Recorder:
    def __init__(self):
        self.lessons = []

    def learn_one(self, x, y, w=1.0):
        self.lessons.append((x, y, w))

    def predict_one(self, x):
        return 1.0


class Breaks(Recorder):
    def __init__(self, how):
        super().__init__()
        self.how = how

    def predict_one(self, x):
        if len(self.lessons) < 100:
            return 1.0
        if self.how == "unpicklable":
            self.hook = lambda: None
        return sys.exit() if self.how == "exit" else {"nan": np.nan, "huge": 1e30, "text": "1"}[self.how]


class Forgetful(Recorder):
    def predict_one(self, x):
        return random.random()


def note():
    calls.append("called")
    return Recorder()


class Trap:
    def __reduce__(self):
        return note, ()


def own(name, **params):
    return RiverSettings(factory=f"{__name__}:{name}", params=params)


def test_a_pipeline_equals_rivers_own_loop():
    last = {"model": "linear_model.LinearRegression", "params": {"optimizer": {"model": "optim.Adam"}}}
    settings = msgspec.convert({"steps": ["preprocessing.StandardScaler", last]}, RiverSettings)
    model, expected = preprocessing.StandardScaler() | linear_model.LinearRegression(optim.Adam()), []
    for x, y in zip(ROWS, Y, strict=True):
        expected.append(model.predict_one(x))
        model.learn_one(x, y)
    assert fit([settings], X, Y)[1][:, 0] == pytest.approx(expected)


def test_a_classifier_equals_rivers_own_loop():
    labels, model = np.digitize(Y, [2.5, 3.5]), naive_bayes.GaussianNB()
    predictions = fit(["river.naive_bayes.GaussianNB"], X, labels.astype(float), classes=4)[1]
    for x, y in zip(ROWS[:-1], labels, strict=False):
        model.learn_one(x, y)
    expected = model.predict_proba_one(ROWS[-1])
    assert predictions[-1, :4] == pytest.approx([expected.get(label, 0) for label in range(4)])


@pytest.mark.parametrize(
    "name", [LINEAR.replace("LinearRegression", "LogisticRegression"), "river.linear_model.PAClassifier"]
)
def test_a_binary_classifier_learns(name):
    labels = (Y > 3).astype(float)
    assert np.mean(fit([name], X, labels, classes=4)[1][:, :4].argmax(axis=1) == labels) > 0.85


def test_each_key_learns_each_of_its_events_once_with_its_weight_and_no_nan():
    model, table = ensemble([own("Recorder")], 2, keys=2)
    x = np.array([[1, np.nan], [2, 3], [4, 5], [6, 7]])
    model.run(*delayed(x, np.arange(4.0), rows=np.array([0, 1, 0, 0]), weights=np.array([1, 1, 0, 2.0])))
    first, second = (row.model.lessons for row in table.columns["model.0.river.pickle"].values[:2])
    assert first == [({"x0": 1}, 0, 1), ({"x0": 6, "x1": 7}, 3, 2)]
    assert second == [({"x0": 2, "x1": 3}, 1, 1)]


@pytest.mark.parametrize("how", ["nan", "huge", "text", "exit"])
def test_a_failing_model_is_replaced_by_the_mean_and_logged_sparingly(how, caplog):
    blend, _, broken = fit(["ridge", own("Breaks", how=how)], X, Y, intercept=True)[1][-1]
    assert broken == pytest.approx(Y[:-1].mean())
    assert blend == pytest.approx(Y[-1], abs=0.05)
    assert 0 < len(caplog.records) < 10


def trained(models):
    model, table = ensemble(models, 2)
    model.run(*select(delayed(X, Y), slice(400)))
    return model, table


def test_a_restored_model_goes_on_the_same_and_the_key_is_not_stored():
    (original, table), (restored, empty) = trained([LINEAR]), ensemble([LINEAR], 2)
    restore(table, empty)
    rest = select(delayed(X, Y), slice(400, None))
    assert restored.run(*rest) == pytest.approx(original.run(*rest))
    assert KEY.encode() not in b"".join(stored(table).values())


def test_a_tampered_pickle_is_never_loaded(monkeypatch):
    column, row = trained([LINEAR])[1].columns["model.0.river.pickle"], np.zeros(1, np.int64)
    (signed,) = msgspec.msgpack.decode(column.take(row))
    for forged in (signed[:32] + pickle.dumps(Trap()), pickle.dumps(Trap()), signed[:-1], signed + b".", b""):
        with pytest.raises(CheckpointError, match="signature"):
            column.put(row, msgspec.msgpack.encode([forged]))
    assert not calls
    monkeypatch.setenv(KEY_VARIABLE, "another")
    with pytest.raises(CheckpointError, match="signature"):
        column.put(row, msgspec.msgpack.encode([signed]))


def test_a_model_that_stops_being_picklable_stops_the_restore_and_not_the_worker():
    models = [own("Breaks", how="unpicklable")]
    table = trained(models)[1]
    assert stored(table)
    with pytest.raises(CheckpointError, match="could not be pickled"):
        restore(table, ensemble(models, 2)[1])


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (own("Forgetful"), "predicts differently"),
        (own("missing"), "missing"),
        ("river.naive_bayes.GaussianNB", "task is regression"),
        ("river.tree.HoeffdingTreeRegresor", "Did you mean 'tree.HoeffdingTreeRegressor'"),
        ("river.preprocessing.StandardScaler", "lacks"),
        (RiverSettings(model="linear_model.PARegressor", params={"typo": 1}), "typo"),
    ],
)
def test_an_unfit_model_is_refused_at_the_start(model, cause):
    with pytest.raises(UsageError, match=cause):
        ensemble([model], 2)


@pytest.mark.parametrize("name", ["river", "river.os", "river.base._private.X", "river.utils.os.system"])
def test_a_name_must_look_like_a_river_class(name):
    with pytest.raises(ValueError, match="River"):
        resolve_models([name])


def forecast(*models):
    return Definition.of("forecast", {"horizon": 1, "models": list(models)})


def test_the_key_is_needed_only_to_save_a_plugin(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE)
    forecast("ridge").require_signing_key()
    task = Task(forecast(LINEAR))
    assert task.process(Records.of([json.dumps({"ts": 1.8e9, "symbol": "A", "price": 1}).encode()])).predictions
    for saving in (task.definition.require_signing_key, task.changes):
        with pytest.raises(UsageError, match=KEY_VARIABLE):
            saving()


@pytest.mark.parametrize("planted", [{"kind": "river", "factory": f"{__name__}:note"}, "river.dummy.PriorClassifier"])
def test_stored_settings_run_nothing_that_the_config_does_not_name(planted):
    wanted = forecast(LINEAR)
    changes = Task(wanted).copy()
    assert Task.restore(changes.as_checkpoint()).definition == wanted
    changes.manifest.header["definition"]["resolved"]["models"] = [planted]
    with pytest.raises(SettingsChangedError, match="plug-in"):
        Task.restore(changes.as_checkpoint(), wanted)
    with pytest.raises(CheckpointError, match="plug-in"):
        Task.restore(changes.as_checkpoint())
    assert not calls
