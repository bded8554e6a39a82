import numpy as np
import pytest

from learners.market.bars import Bars
from learners.market.labels import Horizon, Labels
from learners.ops import NO_SLOT

ROW = np.zeros(1, np.int64)


def labelled(schedule):
    """For each label: the sample whose prediction it scores, the sample that brought it, and its value."""
    served, found = {}, []
    for learn, slot, sample, label in zip(
        schedule.ops.learn, schedule.slot, schedule.sample, schedule.ops.label, strict=True
    ):
        if learn:
            found.append((served.pop(slot), sample, label))
        elif slot != NO_SLOT:
            served[slot] = sample
    return map(np.array, zip(*found, strict=True))


def test_a_tick_horizon_is_learned_when_it_passes(table, screen, walk):
    start, end, label = labelled(Labels(table, "l", Horizon(10, 0), 128).run(screen(range(300), price=walk)[0]))
    assert (start.tolist(), end.tolist()) == (list(range(290)), list(range(10, 300)))
    np.testing.assert_allclose(label, np.log(walk[10:] / walk[:-10]), atol=1e-12)


def test_a_time_horizon_ends_at_the_last_price_before_it_passes(table, screen, walk):
    seconds = np.cumsum(np.random.default_rng(2).integers(1, 4, 300))
    start, end, label = labelled(Labels(table, "l", Horizon(0, 5_000_000), 128).run(screen(seconds, price=walk)[0]))
    assert start.tolist() == np.flatnonzero(seconds + 5 <= seconds[-1]).tolist()
    assert end.tolist() == np.searchsorted(seconds, seconds[start] + 5).tolist()
    last = np.searchsorted(seconds, seconds[start] + 5, side="right") - 1
    np.testing.assert_allclose(label, np.log(walk[last] / walk[start]), atol=1e-12)


@pytest.mark.parametrize("horizon", [Horizon(50, 0), Horizon(0, 50_000_000)])
def test_a_long_horizon_is_thinned_evenly(table, screen, walk, horizon):
    start, end, _ = labelled(Labels(table, "l", horizon, 10).run(screen(range(300), price=walk)[0]))
    assert set(end - start) == {50}
    assert np.diff(start).max() <= 10
    assert start[-1] >= 240


@pytest.mark.parametrize(
    ("horizon", "spans"), [(Horizon(10, 0), False), (Horizon(0, 10_000_000), False), (Horizon(0, 80_000_000), True)]
)
def test_only_a_horizon_longer_than_a_gap_spans_it(table, screen, walk, horizon, spans):
    samples, _ = screen(np.arange(300) + 60 * (np.arange(300) >= 100), price=walk)
    start, end, label = labelled(Labels(table, "l", horizon, 256).run(samples))
    assert ((start < 100) & (end >= 100)).any() == spans
    assert (label != 0).all()


@pytest.mark.parametrize(("seconds", "learned"), [(301, 3), (1000, 0)], ids=["lull", "gap"])
def test_the_clock_closes_labels_in_a_lull_but_not_in_a_gap(table, screen, walk, seconds, learned):
    labels = Labels(table, "l", Horizon(0, 5_000_000), 128)
    labels.run(screen(np.arange(300) - 1, price=walk)[0])
    assert labels.run(screen.gate.clock_samples(ROW, seconds * 1_000_000)).ops.learn.tolist() == [True] * learned


def test_bars_hold_the_last_price_and_skip_empty_ones(table, screen, walk):
    seconds = np.cumsum(np.random.default_rng(3).integers(1, 9, 300))
    bars = Bars(table, "bars", 5_000_000)
    closed = bars.run(screen(seconds, price=walk)[0])
    closed = np.concatenate([closed, bars.run(screen.gate.clock_samples(ROW, 10**12))])
    closes = dict(zip((seconds // 5 + 1) * 5_000_000, np.log(walk), strict=True))
    assert closed["ts_us"].tolist() == list(closes)
    np.testing.assert_allclose(closed["step"][1:], np.diff(list(closes.values())), atol=1e-12)
