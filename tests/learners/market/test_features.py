import numpy as np
import pytest
from scipy.signal import lfilter

from learners.market.features import FAMILIES, Features, FeatureSet

RATE = 1 - 0.5 ** (1 / 4)


def smooth(values):
    return lfilter([RATE], [1, RATE - 1], values)


def test_every_feature_matches_numpy(table, screen, walk):
    random, count = np.random.default_rng(4), 90
    mid, spread = walk[:count].round(2), random.choice([0.01, 0.03], count)
    bid, ask, side = mid - spread / 2, mid + spread / 2, random.choice([-1, 1], count)
    bid_size, ask_size, size = random.uniform(1, 9, (3, count))
    seconds = 1_700_000_000 + 7200 * np.arange(count)
    samples, _ = screen(seconds, bid=bid, ask=ask, bid_size=bid_size, ask_size=ask_size, price=mid + side, size=size)
    chosen = FeatureSet([*FAMILIES, "imbalance*spread"], 2, [4])
    found = dict(zip(chosen.names, Features(table, "f", chosen).run(samples)[1:].T, strict=True))

    level = np.log((bid + ask) / (bid + ask)[0])
    step, depth = np.diff(level), bid_size + ask_size
    variance_before = np.r_[0, np.cumsum(step**2)[:-1] / np.arange(1, count - 1)]
    normalized = (step / np.sqrt(np.where(variance_before > 0, variance_before, np.inf))).clip(-10, 10)
    flow = (np.diff(bid) >= 0) * bid_size[1:] - (np.diff(bid) <= 0) * bid_size[:-1]
    flow -= (np.diff(ask) <= 0) * ask_size[1:] - (np.diff(ask) >= 0) * ask_size[:-1]
    mean_spread = np.cumsum(spread / mid) / np.arange(1, count + 1)
    above = (level - smooth(level))[1:]
    width = 2 * np.sqrt(smooth(level**2) - smooth(level) ** 2)[1:]
    imbalance, angle = ((bid_size - ask_size) / depth)[1:], 2 * np.pi * (seconds[1:] % 86_400) / 86_400
    weekdays = np.array([f"{day:%a}".lower() for day in seconds[1:].astype("datetime64[s]").tolist()])
    expected = {
        "returns_1": step,
        "returns_2": np.r_[0, step[:-1]],
        "normalized_returns_1": normalized,
        "normalized_returns_2": np.r_[0, normalized[:-1]],
        "trend_4": smooth(step),
        "sign_trend_4": smooth(np.sign(step)),
        "price_to_average_4": above,
        "bollinger_4": above / np.where(width > 0, width, np.inf),
        "order_flow_4": smooth(flow / (depth[1:] + depth[:-1])),
        "trade_flow_4": smooth((side * size)[1:] / (size[1:] + np.cumsum(size[1:]) / np.arange(1, count))),
        "spread": (spread / mid)[1:],
        "relative_spread": ((spread / mid - mean_spread) / (spread / mid + mean_spread))[1:],
        "activity_4": smooth(step != 0),
        "depletion": imbalance**9,
        "imbalance": imbalance,
        "imbalance*spread": imbalance * (spread / mid)[1:],
        "time_of_day_sin": np.sin(angle),
        "time_of_day_cos": np.cos(angle),
    } | {f"day_of_week_{day}": weekdays == day for day in set(weekdays)}
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-6, atol=1e-10, err_msg=name)


def test_columns_are_distinct_and_lags_are_grouped():
    chosen = FeatureSet(["spread", "returns", "returns_1", "spread*imbalance", "imbalance * spread"], 2, [4])
    assert chosen.names == ("spread", "returns_1", "returns_2", "spread*imbalance")
    assert chosen.lag_groups == ((1, 2),)


@pytest.mark.parametrize("wanted", [["momentum"], ["spread*"], ["spread*spread*spread"], []])
def test_a_wrong_choice_is_refused(wanted):
    with pytest.raises(ValueError, match="feature"):
        FeatureSet(wanted, 2, [4])
