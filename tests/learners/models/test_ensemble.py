import numpy as np
import pytest

from learners.models import RidgeSettings
from learners.models.blend import Blend
from state.table import Table
from tests.learners.harness import delayed, ensemble, fit, r_squared, select

MODELS = [*(RidgeSettings(half_life=labels) for labels in (1000, 5000, 50_000)), "zero"]
HORIZON = 10


def market(seed, signal=0.0, moving=1.0, count=20_000):
    """Heavy-tailed returns summed over the horizon, and 18 slow features of which the first may foretell them."""
    rng = np.random.default_rng(seed)
    x = np.stack([np.convolve(rng.normal(size=count), 0.95 ** np.arange(100))[:count] for _ in range(18)], 1) / 3
    returns = (rng.standard_t(4, count) + signal * x[:, 0]) * (rng.random(count) < moving)
    prices = np.cumsum(returns)
    return x[:-HORIZON], 1e-4 * (prices[HORIZON:] - prices[:-HORIZON])


def skill(x, y):
    return r_squared(fit(MODELS, x, y, HORIZON, overlap=HORIZON)[1], y)


@pytest.mark.parametrize("moving", [1.0, 0.03])
def test_next_to_no_harm_on_noise(moving):
    assert min(skill(*market(seed, moving=moving))[0] for seed in range(10)) > -0.002


@pytest.mark.parametrize("seed", range(3))
def test_next_to_no_loss_on_signal(seed):
    blend, *members = skill(*market(seed, signal=0.3))
    assert blend > 0.97 * max(members) > 0.1


def test_follows_the_member_that_adapts():
    x, y = market(0, signal=0.5, count=40_000)
    y[20_000:] *= -1
    blend, *members = skill(x, y)
    assert blend > 0.98 * max(members)


def test_the_labels_scale_does_not_matter():
    x, y = market(0, signal=0.2, count=3000)
    assert skill(x, y * 1e12) == pytest.approx(skill(x, y), abs=1e-9)


def test_finds_the_least_squares_mix_and_ignores_a_broken_member():
    rng = np.random.default_rng(0)
    members = rng.normal(size=(3000, 4))
    y = members @ [0.7, 0.3, 0, 0] + 0.1 * rng.normal(size=3000)
    members[:, 3] *= 1e30
    members[::7, 3] = np.nan
    blend = Blend(Table.shared(), "blend", 4, None, 1.0)
    ops, _, served = delayed(members, y)
    out = blend.run(ops, served, served)
    assert blend.weights(0) == pytest.approx([0.7, 0.3, 0, 0], abs=0.01)
    assert r_squared(out[~ops.learn, 0][100:], y[100:]) > 0.97


def test_the_blend_learns_from_what_was_served():
    x, y = market(0, signal=0.3, count=2000)
    model, predictions = fit(MODELS, x, y, HORIZON, overlap=HORIZON)
    blend = Blend(Table.shared(), "blend", 4, 3, HORIZON)
    ops, _, served = delayed(predictions[:, 1:], y, HORIZON)
    blend.run(ops, served, served)
    assert np.array_equal(blend.weights(0), model.weights(0))


def test_snapshots_are_the_model_as_it_stood():
    work = ops, _, x = delayed(*market(0, signal=0.3, count=2000), HORIZON)
    after = np.flatnonzero(~ops.learn)[[0, 700, 1500, -1]]
    out, snapshots = ensemble(MODELS, 18, HORIZON)[0].run_with_snapshots(*work, after)
    assert out.tobytes() == ensemble(MODELS, 18, HORIZON)[0].run(*work).tobytes()
    for op, weights, coefficients in zip(after, *snapshots, strict=True):
        stopped, _ = ensemble(MODELS, 18, HORIZON)
        stopped.run(*select(work, slice(op + 1)))
        assert np.array_equal(weights, stopped.weights(0))
        assert weights.sum() == pytest.approx(1)
        assert x[op] @ coefficients == pytest.approx(out[op, 0])
