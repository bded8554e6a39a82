"""What every learner promises. A model joins this suite by being registered."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learners.decay import Decay
from learners.models import COMBINERS, MODELS, Design, Ensemble, RidgeSettings
from learners.ops import NO_SLOT
from learners.statistics import Moments
from state.table import Table
from tests.learners.harness import delayed, fit, r_squared, restore, select, stored

KEYS, WIDTH, DELAY, EVENTS = 3, 4, 3, 1200
DESIGN = Design(list("abcd"), [[0, 1, 2]], DELAY, intercept=True)
OWN = [name for name in MODELS if name != "river"]
BASELINES = {"zero", "mean", "last"}
PAIR = [RidgeSettings(half_life=30), "mean"]
# Each is the models, the way to combine them, and the number of classes.
ENSEMBLES = (
    {name: ([name], "blend", 0) for name in OWN}
    | {f"{name} of classes": ([name], "blend", 4) for name in OWN}
    | {"timed ridge": ([RidgeSettings(half_life="5s", intercept=False)], "blend", 0)}
    | {way: ([*PAIR, "zero"], way, 0) for way in COMBINERS}
    | {f"{way} of classes": (PAIR, way, 4) for way in COMBINERS}
)
STATISTICS = {"moments": (Decay.of(20), 0), "timed lagged moments": (Decay.of("1s"), 2)}
every_learner = pytest.mark.parametrize("name", [*ENSEMBLES, *STATISTICS])
quickly = settings(max_examples=6, deadline=None, derandomize=True)


def build(name, admit=True):
    table = Table(KEYS)
    if admit:
        table.admit([str(key) for key in range(KEYS)])
    if name in ENSEMBLES:
        models, combine, classes = ENSEMBLES[name]
        ensemble = Ensemble(table, "model", models, DESIGN._replace(classes=classes), DELAY + 1, combine)

        def run(ops, slot, x):
            return ensemble.run(ops._replace(label=1.0 * np.digitize(ops.label, [-1, 1])) if classes else ops, slot, x)

        return run, table
    moments = Moments(table, "moments", *STATISTICS[name])
    return lambda ops, slot, x: moments.run(ops, x), table


def workload():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(EVENTS, WIDTH))
    y = x[:, 0] + rng.standard_t(3, EVENTS)
    x[rng.random(x.shape) < 0.05] = np.nan
    weights = rng.choice([0.0, 0.5, 1.0, 3.0], EVENTS)
    ts_us = np.cumsum(rng.integers(-1, 4, EVENTS)) * 50_000
    return delayed(x, y, DELAY, rng.integers(KEYS, size=EVENTS), weights, ts_us)


WORK = workload()
cut = st.integers(0, len(WORK[1]))


@every_learner
@quickly
@given(cuts=st.lists(cut, max_size=30))
def test_any_split_into_batches_gives_the_same_bytes(name, cuts):
    (whole, whole_table), (split, split_table) = build(name), build(name)
    cuts = sorted(cuts)
    parts = [split(*select(WORK, slice(*span))) for span in zip([0, *cuts], [*cuts, None], strict=True)]
    assert np.concatenate(parts).tobytes() == whole(*WORK).tobytes()
    assert stored(split_table) == stored(whole_table)


@every_learner
@quickly
@given(cut=cut)
def test_a_restore_at_any_point_gives_the_same_bytes(name, cut):
    (original, table), (restored, restored_table) = build(name), build(name, admit=False)
    original(*select(WORK, slice(cut)))
    restore(table, restored_table)
    rest = select(WORK, slice(cut, None))
    assert restored(*rest).tobytes() == original(*rest).tobytes()
    assert stored(restored_table) == stored(table)


@every_learner
def test_keys_are_isolated(name):
    own = WORK[0].row == 1
    assert build(name)[0](*select(WORK, own)).tobytes() == build(name)[0](*WORK)[own].tobytes()


@every_learner
def test_predictions_and_weightless_labels_change_nothing(name):
    run, table = build(name)
    run(*WORK)
    before = stored(table)
    ops, slot, x = WORK
    run(ops._replace(weight=np.zeros(len(x))), np.full_like(slot, NO_SLOT), x * 1e6)
    assert stored(table) == before


@pytest.mark.parametrize("name", ENSEMBLES)
def test_predictions_stay_finite_on_hostile_input(name):
    rng = np.random.default_rng(1)
    values = [0.0, 1.0, -1.0, 1e-300, 1e-90, 1e59, -1e59, 1e200, np.inf, -np.inf, np.nan]
    ops, slot, x = WORK
    ops = ops._replace(label=rng.choice(values, len(x)), weight=rng.choice(values, len(x)))
    assert np.isfinite(build(name)[0](ops, slot, rng.choice(values, x.shape))).all()


@pytest.mark.parametrize("name", sorted(set(OWN) - BASELINES))
def test_a_plain_signal_is_learned(name):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(5000, 3))
    y = x[:, 0] - x[:, 1] + 0.5 * rng.normal(size=5000)
    assert r_squared(fit([name], x, y)[1][:, 0], y) > 0.75


@pytest.mark.parametrize("name", sorted(set(OWN) - BASELINES))
@pytest.mark.parametrize("classes", [2, 3])
def test_plain_classes_are_learned_with_probabilities(name, classes):
    x = np.random.default_rng(3).normal(size=(4000, 3))
    y = 1.0 * x[:, :classes].argmax(axis=1)
    chances = fit([name], x, y, classes=classes)[1][1000:, :classes]
    assert (chances >= 0).all()
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    assert np.mean(chances.argmax(axis=1) == y[1000:]) > 0.85
