import msgspec
import numpy as np
import pytest

from learners.models import MODELS, Design
from learners.models.neighbours import KernelRegressionSettings, KnnSettings, LocalLinearSettings
from state.table import Table
from tests.learners.harness import delayed

NAMES = ["knn", "kernel_regression", "local_linear"]
PLAIN = {"feature_weights": "equal", "standardise": False}


def train(settings, x, y, weights=None, **design):
    x, table = np.array(x, float).reshape(len(y), -1), Table(1)
    model = settings.build(table, "model", Design(list("abcdefghij"[: x.shape[1]]), intercept=True, **design))
    table.admit(["key"])
    ops, _, lines = delayed(x, np.array(y, float), weights=weights)
    return model.run(ops, lines)[::2], model


def friedman(count):
    rng = np.random.default_rng(0)
    x = rng.random((count, 10))
    a, b, c, d, e = x.T[:5]
    return x, 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=count)


@pytest.mark.parametrize(("k", "expected"), [(1, 1), (2, 2)])
def test_the_textbook_example(k, expected):
    assert train(KnnSettings(k=k), [2, 4, 5, 7, 9, 1], [1, 3, 2, 2, 3, 0])[0][-1, 0] == expected


@pytest.mark.parametrize(("distance", "power"), [("euclidean", 2), ("manhattan", 1)])
@pytest.mark.parametrize(("k", "window"), [(1, 7), (5, 150), (30, 300)])
def test_knn_equals_a_full_sort_with_the_newer_first_among_equals(distance, power, k, window):
    rng = np.random.default_rng(1)
    x, y, weights = rng.integers(4, size=(700, 5)), rng.normal(size=700), rng.uniform(0.5, 2, 700)
    settings = KnnSettings(k=k, window=window, distance=distance, feature_weights={"a": 2, "c": 0}, standardise=False)
    predictions = train(settings, x, y, weights)[0]
    for event in range(1, len(y)):
        past = np.arange(max(event - window, 0), event)[::-1]
        distances = (np.abs((x[past] - x[event]) * [2, 1, 0, 1, 1]) ** power).sum(axis=1)
        nearest = past[np.argsort(distances, kind="stable")[:k]]
        assert predictions[event, 0] == pytest.approx(np.average(y[nearest], weights=weights[nearest]))


def test_the_kernel_models_equal_a_weighted_mean_and_weighted_least_squares():
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(400, 3)), rng.normal(size=400)
    means = train(KernelRegressionSettings(k=30, **PLAIN), x, y)[0]
    fits = train(LocalLinearSettings(k=30, shrinkage=0, **PLAIN), x, y)[0]
    for event in range(350, 400):
        gaps = x[:event] - x[event]
        distances = (gaps**2).sum(axis=1)
        *nearest, edge = np.argsort(distances)[:31]
        root = 1 - distances[nearest] / (1.001 * distances[edge])
        plane = np.linalg.lstsq(np.c_[np.ones(30), gaps[nearest]] * root[:, None], y[nearest] * root)[0]
        assert means[event, 0] == pytest.approx(np.average(y[nearest], weights=root**2))
        assert fits[event, 0] == pytest.approx(plane[0], abs=1e-6)


@pytest.mark.parametrize(("at", "winner"), [(0.4, 0), (0.6, 1), (0.5, 1)])
def test_a_tied_vote_goes_to_the_nearest_and_then_the_newest(at, winner):
    votes = train(KnnSettings(k=2), [0, 1, at], [0, 1, 0], classes=3)[0]
    assert not votes[0].any()
    assert votes[-1].argmax() == winner
    assert votes[-1] == pytest.approx([0.5, 0.5, 0])


@pytest.mark.parametrize("name", NAMES)
def test_friedman_is_learned_well_beyond_ridge(name):
    x, y = friedman(50_000)
    (ours, model), (ridge, _) = (train(MODELS[kind](), x, y) for kind in (name, "ridge"))
    assert np.linalg.norm(ours[:, 0] - y) < 0.75 * np.linalg.norm(ridge[:, 0] - y)
    weights = model.feature_weights(0)
    assert weights[:5].min() > 2 * weights[5:].max()


@pytest.mark.parametrize("name", NAMES)
def test_units_do_not_matter(name):
    x, y = friedman(300)
    scaled = train(MODELS[name](), x * np.logspace(-6, 9, 10), y * 1e-4)[0]
    assert scaled * 1e4 == pytest.approx(train(MODELS[name](), x, y)[0], rel=1e-4)


def test_age_counts_when_the_relation_keeps_changing():
    x = np.random.default_rng(3).random(6000)
    y = x + np.arange(6000) // 200 % 2
    learned, equal = (train(KnnSettings(feature_weights=mode), x, y)[0][:, 0] - y for mode in ("learned", "equal"))
    assert np.linalg.norm(learned) < 0.7 * np.linalg.norm(equal)


def test_a_feature_that_begins_as_missing_hides_no_event():
    x = [[0, np.nan], [5, 1e6], [9, 1e6 + 1], [0, 1e6]]
    assert train(KnnSettings(k=1), x, [1, 2, 3, 0])[0][-1, 0] == 1


@pytest.mark.parametrize("bad", [{"k": 0}, {"window": 10**9}, {"distance": "far"}, {"feature_weights": {"a": -1}}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(bad, KnnSettings)


def test_a_weight_must_name_a_feature():
    with pytest.raises(ValueError, match="typo"):
        train(KnnSettings(feature_weights={"typo": 2}), [1], [1])
