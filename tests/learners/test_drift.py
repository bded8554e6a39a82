import numpy as np
import pytest
from scipy.signal import lfilter

from learners.estimators import Drift

NOISES = {
    "gaussian": lambda random, count: random.standard_normal(count),
    "student": lambda random, count: random.standard_t(4, count) / 2**0.5,
}
CHANGES = {"mean_up": lambda x: x + 3, "mean_down": lambda x: x - 3, "spread_up": lambda x: 2 * x}


def series(noise, seed, count, overlap):
    """Unit variance. Each point is the sum of `overlap` steps, as the labels of a horizon are."""
    steps = NOISES[noise](np.random.default_rng(seed), count + overlap - 1)
    return np.convolve(steps, np.ones(overlap), "valid") / overlap**0.5


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("scale", [1e-4, 1e4])
@pytest.mark.parametrize("overlap", [1, 10])
class TestBudget:
    def test_a_stable_series_stays_within_one_false_alarm_in_100_000(self, noise, scale, overlap):
        assert all(
            len(Drift(overlap).update_many(scale * series(noise, seed, 100_000, overlap))) <= 1 for seed in range(20)
        )

    @pytest.mark.parametrize("change", CHANGES)
    def test_a_change_is_caught_within_300_points(self, noise, scale, overlap, change):
        for seed in range(20):
            start = 20_000 + seed
            values = series(noise, seed, start + 300, overlap)
            values[start:] = CHANGES[change](values[start:])
            assert [found for line, found in Drift(overlap).update_many(scale * values).items() if line >= start] == [
                change
            ]


@pytest.mark.parametrize(
    "shape",
    [lambda x: lfilter([1], [1, -0.99], x), lambda x: 1.0 * (x > 2), lambda x: np.sign(x), lambda x: 0 * x + 0.1],
    ids=["slow", "mostly zero", "discrete", "constant"],
)
def test_stable_features_of_any_shape_keep_to_the_budget(shape):
    assert len(Drift().update_many(shape(series("gaussian", 0, 1_000_000, 1)))) <= 10


def test_single_values_raise_the_same_alarm():
    values = series("gaussian", 0, 3000, 1) * np.repeat([1, 0.2], 1500)
    detector, found = Drift(), {}
    for line, value in enumerate(values):
        detector.update(value)
        if detector.drift_detected:
            found[line] = detector.change
    assert found == Drift().update_many(values)
    assert list(found.values()) == ["spread_down"]
