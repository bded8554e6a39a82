from itertools import pairwise

import numpy as np
import pytest

from state.stores.folder import FolderStore
from stream.records import Clock
from stream.settings import Definition
from stream.task import Task
from tests.stream.test_forecast import DAY_S, START_S, encoded, records

END = Clock(0, final=True)


def ticks(returns, every_s=DAY_S):
    prices = {symbol: (100 * np.exp(np.cumsum(series))).tolist() for symbol, series in returns.items()}
    return [
        {"ts": START_S + bar * every_s, "symbol": symbol, "price": price}
        for bar, line in enumerate(zip(*prices.values(), strict=True))
        for symbol, price in zip(prices, line, strict=True)
    ]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.01, shape)


def new_task(**given):
    return Task(Definition.of("risk", {"bar": "1d"} | given))


def replay(events, **given):
    return new_task(**given).process(records([*events, END]))


def of(outputs, symbol):
    return [each for each in outputs.predictions if each.symbol == symbol]


def gappy_pair(bars):
    """A stock that moves 1.5 times the index, and misses a tenth of its bars."""
    market, random = noise(bars) / 10, np.random.default_rng(1)
    events = ticks({"I": market, "S": 1.5 * market}, every_s=1)
    return [tick for tick in events if tick["symbol"] == "I" or random.random() > 0.1]


def test_a_stock_that_arrives_late_and_misses_bars_has_its_true_beta():
    events = sorted(gappy_pair(300), key=lambda tick: tick["ts"] + 30 * (tick["symbol"] == "S"))
    outputs = replay(events, bar="1s", market="I")
    assert not outputs.rejected
    assert of(outputs, "S")[-1].beta == pytest.approx(1.5, abs=0.01)


def test_one_tick_dated_tomorrow_changes_nothing():
    events = gappy_pair(150)
    dirty = [*events[:100], events[99] | {"ts": START_S + DAY_S}, *events[100:]]
    assert encoded([replay(dirty, bar="1s")]) == encoded([replay(events, bar="1s")])


def test_batches_restores_and_the_order_within_a_date_change_no_byte(tmp_path):
    events, random = ticks(dict(zip("ABCDE", noise(5, 60), strict=True))), np.random.default_rng(2)
    shuffled = records([*sorted(events, key=lambda tick: (tick["ts"], random.random())), END])
    task, batches, store = new_task(), [], FolderStore(tmp_path)
    for start, stop in pairwise([0, 3, 4, 111, 207, len(shuffled)]):
        batches.append(task.process(shuffled[start:stop]))
        store.save(task.changes())
        task = Task.restore(store.load())
    assert encoded(batches) == encoded([replay(events)])


def test_alarms_and_a_changing_universe_do_not_depend_on_batches():
    returns = noise(6, 1000)
    returns[:, 750:] += 4 * noise(250, seed=1)
    events = ticks(dict(zip("ABCDEF", returns, strict=True)))
    # With only A ticking, one tick closes many lines.
    events = [tick for tick in events if tick["symbol"] == "A" or not 20 < (tick["ts"] - START_S) // DAY_S % 500 < 50]
    task, every = new_task(market="B"), records([*events, END])
    whole = new_task(market="B").process(every)
    assert whole.alarms.keys() == {"volatility", "correlation"}
    assert encoded([task.process(every[start : start + 7]) for start in range(0, len(every), 7)]) == encoded([whole])


def test_a_crash_is_learned_in_its_bar_and_a_bad_print_never():
    returns = noise(3, 80)
    returns[:, 70] = -0.25
    returns[0, 50:52] += 0.3, -0.3
    outputs = of(replay(ticks(dict(zip("ABC", returns, strict=True)))), "A")
    assert outputs[50].suspect == "price_jump"
    assert outputs[52].volatility < 0.015
    assert outputs[70].log_return == pytest.approx(-0.25)
    assert outputs[70].volatility > 3 * outputs[69].volatility


def test_a_symbol_that_has_left_makes_room_for_another():
    events = ticks(dict(zip("ABC", noise(3, 40), strict=True)))
    events = [tick for tick in events if tick["symbol"] != "B" or tick["ts"] < START_S + 10 * DAY_S]
    outputs = replay(events, max_symbols=2, leave_after=3)
    assert {each.reason for each in outputs.rejected} == {"too_many_symbols"}
    assert len(of(outputs, "B")) == 13
    assert of(outputs, "C")[-1].price == events[-1]["price"]


def test_planted_large_move_beta_and_price_impact_are_recovered():
    market, own, random = *noise(2, 1000), np.random.default_rng(3)
    flow = random.normal(0, 1e6, 1000)
    stock = np.where(abs(market) > 0.02, 1.1, 1.8) * market + own / 2
    events = ticks({"I": market, "S": stock, "T": 1e-8 * flow + own / 2})
    for tick, value in zip(events[2::3], abs(flow).tolist(), strict=True):
        tick["size"] = value / tick["price"]
    outputs = replay(events, market="I")
    assert of(outputs, "S")[-1].large_move_beta == pytest.approx(1.1, rel=0.15)
    assert of(outputs, "T")[-1].price_impact == pytest.approx(1e-8, rel=0.15)


def test_alarms_follow_a_rise_in_volatility_and_correlation():
    returns = noise(6, 1600)
    returns[:, 1200:] += 2 * noise(400, seed=1)
    drift = replay(ticks(dict(zip("ABCDEF", returns, strict=True)))).drift
    alarms = [each for each in drift if hasattr(each, "watching")]
    assert {(each.watching, each.change) for each in alarms} == {("volatility", "up"), ("correlation", "up")}
    assert min(each.ts_us for each in alarms) > 1e6 * (START_S + 1200 * DAY_S)


def test_signals_set_the_sides_of_a_portfolio_without_beta():
    events = ticks(dict(zip("ABCD", noise(4, 80) + noise(80, seed=1), strict=True)))
    outputs = replay([tick | {"signal": 1 if tick["symbol"] in "AB" else -1} for tick in events], sectors=1)
    assert [np.sign(each.weight) for each in outputs.predictions[-4:]] == [1, 1, -1, -1]
    assert outputs.drift[-1].beta == pytest.approx(0, abs=0.01)
