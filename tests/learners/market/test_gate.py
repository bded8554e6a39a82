from collections import deque

import numpy as np
import pytest

from learners.market.samples import CLEAN, CROSSED_QUOTE, DUPLICATE, HELD, LATE, PRICE_JUMP, SPLIT, TIME_JUMP, TRUSTED

DAY = 86_400


def test_an_earlier_time_is_late_and_an_equal_one_is_kept(screen):
    assert screen([10, 12, 11, 12], price=100)[1].tolist() == [CLEAN, CLEAN, LATE, CLEAN]


def test_ticks_resent_after_a_reconnect_are_duplicates(screen):
    ids = [*range(1, 101), *range(51, 121)]
    samples, verdicts = screen(ids, ids=ids, price=100)
    assert (len(samples), (verdicts == DUPLICATE).sum()) == (120, 50)


def test_the_duplicate_window_is_exact(screen):
    ids, window, expected = np.random.default_rng(0).integers(-150, 150, 5000), deque(maxlen=64), []
    for id_hash in ids:
        expected.append(id_hash != 0 and id_hash in window)
        if id_hash and not expected[-1]:
            window.append(id_hash)
    assert (screen(np.zeros(5000), ids=ids, price=100)[1] == DUPLICATE).tolist() == expected


@pytest.mark.parametrize("place", [0, 1, 2, 7, 8, 9, 10, 100])
def test_a_tick_dated_tomorrow_costs_no_other_tick(screen, walk, place):
    seconds = np.arange(300.0)
    seconds[place] += DAY
    samples, _ = screen(seconds, price=walk)
    assert len(samples) == 300
    assert (np.delete(samples["role"], place) == TRUSTED).all()


def test_a_weekend_is_accepted_at_the_third_tick_and_is_no_step(screen, walk):
    samples, verdicts = screen(np.arange(300) + 2 * DAY * (np.arange(300) >= 100), price=walk)
    assert verdicts[99:104].tolist() == [CLEAN, TIME_JUMP, TIME_JUMP, CLEAN, CLEAN]
    assert np.isnan(samples["step"][102])
    assert samples["gap_us"][102] > 2e6 * DAY


def test_weekends_in_daily_data_are_ordinary(screen, walk):
    samples, _ = screen([day * DAY for day in range(420) if day % 7 < 5], price=walk)
    assert np.isfinite(samples["step"][1:]).all()


def test_a_lone_print_leaves_no_trace(screen, walk):
    prices = walk.copy()
    prices[100] *= 1.047
    samples, verdicts = screen(range(300), price=prices)
    assert np.flatnonzero(verdicts).tolist() == [100]
    np.testing.assert_allclose(np.delete(samples["level"], 100), np.delete(np.log(walk / walk[0]), 100), atol=1e-12)


@pytest.mark.parametrize(("factor", "learned"), [(1.047, 0.005), (1 / 4, 0)], ids=["move", "split"])
def test_a_lasting_jump_is_accepted_at_the_third_tick_and_teaches_little(screen, walk, factor, learned):
    walk[100:] *= factor
    samples, verdicts = screen(range(300), price=walk)
    assert verdicts[99:104].tolist() == [CLEAN, PRICE_JUMP, PRICE_JUMP, PRICE_JUMP if learned else SPLIT, CLEAN]
    assert np.flatnonzero(samples["role"] == HELD).tolist() == [100, 101]
    assert samples["step"][102] == learned


def test_a_crossed_quote_is_held(screen):
    samples, verdicts = screen(range(3), bid=[99, 102, 100], ask=[101, 101, 100])
    assert verdicts.tolist() == [CLEAN, CROSSED_QUOTE, CLEAN]
    assert samples["role"].tolist() == [TRUSTED, HELD, TRUSTED]


def test_trades_among_quotes_have_a_side_and_leave_the_mid_alone(screen):
    nan = np.nan
    samples, _ = screen(range(3), bid=[99, nan, nan], ask=[101, nan, nan], price=[nan, 101, 99], size=[nan, 2, 3])
    assert samples["level"].tolist() == [0, 0, 0]
    assert samples["bought"].tolist() == [0, 2, -3]
