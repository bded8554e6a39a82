import numpy as np
import pytest

from learners.decay import Decay
from learners.statistics import Measure, Moments
from state.table import Table
from tests.learners.harness import delayed


def before_each(y, decay, x=None, lag=0, keys=1, **events):
    table = Table(keys)
    table.admit([str(key) for key in range(keys)])
    ops, _, lines = delayed(np.empty((len(y), 0)) if x is None else x[:, None], y, **events)
    return Moments(table, "moments", decay, lag).run(ops, lines)[~ops.learn]


@pytest.mark.parametrize("lag", [0, 1, 3])
def test_matches_numpy(lag):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=80), rng.uniform(0.1, 3, 80)
    y = 1e6 + x + rng.normal(size=80)
    out = before_each(y, Decay.of(decay=0.97), x, lag, weights=weights)
    for count in range(lag + 2, 80):
        own, w = y[lag:count], weights[lag:count] * 0.97 ** np.arange(count - lag)[::-1]
        (variance, covariance), (_, other) = np.cov(own, (y if lag else x)[: count - lag], aweights=w)
        expected = [own @ w, own @ w / w.sum(), variance, covariance, covariance / np.sqrt(variance * other)]
        assert out[count] == pytest.approx(expected, rel=1e-6, abs=1e-8)


def test_unbiased_from_the_first_events():
    keys = 20_000
    y = np.random.default_rng(0).normal(5, 2, 4 * keys)
    out = before_each(y, Decay.of(2), keys=keys, rows=np.tile(np.arange(keys), 4)).reshape(4, keys, -1).mean(axis=1)
    assert out[1:, Measure.MEAN] == pytest.approx(5, rel=0.01)
    assert out[2:, Measure.VARIANCE] == pytest.approx(4, rel=0.03)
    assert np.isnan([out[0, Measure.MEAN], out[1, Measure.VARIANCE]]).all()


@pytest.mark.parametrize(
    ("seconds", "sums"),
    [([0, 5, 15], [1, 0.5, 0.125]), ([5, 5, 10], [1, 1, 0.5]), ([10, 0, 15], [1, 1, 0.5])],
    ids=["in order", "simultaneous", "late"],
)
def test_decay_in_time(seconds, sums):
    out = before_each(np.array([1.0, 0, 0, 0]), Decay.of("5s"), ts_us=np.array([*seconds, 99]) * 10**6)
    assert out[1:, Measure.SUM] == pytest.approx(sums)
