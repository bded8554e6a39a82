import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from learners.market.forecaster import Forecaster
from learners.market.settings import ForecastSettings
from state.errors import UsageError
from state.stores.folder import FolderStore
from stream.records import Clock, Erase, Kind, Records
from stream.settings import Definition
from stream.task import Task

START_S, DAY_S = 1_700_000_000, 86_400


def walk(count, seed=0, sd=1e-4, symbol="X", every_s=1):
    prices = 100 * np.exp(np.cumsum(np.random.default_rng(seed).normal(0, sd, count)))
    return [
        {"ts": START_S + tick * every_s, "symbol": symbol, "price": price, "id": f"{symbol}{tick}"}
        for tick, price in enumerate(prices.tolist())
    ]


def moved(ticks, factor):
    return [tick | {"price": tick["price"] * factor} for tick in ticks]


def records(events):
    kinds = bytes({Clock: Kind.CLOCK, Erase: Kind.CONTROL}.get(type(event), Kind.EVENT) for event in events)
    batch = Records.of([event if isinstance(event, bytes) else msgspec.json.encode(event) for event in events])
    batch.kinds = kinds
    return batch


def new_task(horizon=10, **given):
    return Task(Definition.of("forecast", {"horizon": horizon, **given}))


def replay(events, **given):
    return new_task(**given).process(records(events))


def numbers(predictions):
    return msgspec.json.encode([(each.forecast, each.volatility, each.lower, each.upper) for each in predictions])


def encoded(batches):
    return [
        [msgspec.json.encode(message) for outputs in batches for message in getattr(outputs, name)]
        for name in ("predictions", "prediction_keys", "drift", "drift_keys", "rejected")
    ]


def stored(task):
    return {
        (table_name, name): bytes(column.take(table.live_rows()))
        for table_name, table in task.pipeline.tables.items()
        for name, column in table.columns.items()
    }


def dirty_feed():
    """Three symbols with duplicates, late ticks, bad prints, wrong dates, a gap, clocks and an erasure."""
    random, events = np.random.default_rng(7), []
    calm, wild = ([walk(900, seed, sd, symbol) for seed, symbol in enumerate("ABC")] for sd in (1e-5, 2e-4))
    for second in range(900):
        for symbol in range(3 if second > 860 else 2):
            tick = (calm if second < 660 else wild)[symbol][second]
            tick = tick | {"ts": tick["ts"] + 600 * (second > 300)}
            faults = [{}, {"id": None, "ts": START_S}, {"id": None, "price": 120}, {"id": None, "ts": START_S + DAY_S}]
            events += [tick] + [tick | fault for fault in faults if random.random() < 0.01]
        if second % 50 == 0:
            events += [b"{", Clock((tick["ts"] + 1) * 10**6)]
    return [*events[:100], Erase("A"), *events[100:], Clock(0, final=True)]


DIRTY = dirty_feed()
CONFIGS = [
    {"horizon": [3, "20s"], "max_pending": 8, "report_every": 50, "max_keys": 2},
    {"horizon": [1, "4s"], "bar": "2s", "report_every": 50},
    {"horizon": [3, "20s"], "related": ["A", "C", "absent"], "report_every": 50, "max_keys": 2},
    {"horizon": 1, "bar": "2s", "related": ["A", "B"], "report_every": 50},
]


@pytest.mark.parametrize("config", CONFIGS)
@settings(max_examples=6, deadline=None, derandomize=True)
@given(cuts=st.sets(st.integers(1, len(DIRTY) - 1), min_size=3, max_size=12))
def test_batches_and_restores_change_no_byte(tmp_path_factory, config, cuts):
    whole, task, batch, parts = new_task(**config), new_task(**config), records(DIRTY), []
    store = FolderStore(tmp_path_factory.mktemp("state"))
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        parts.append(task.process(batch[start:stop]))
        store.save(task.changes())
        task = Task.restore(store.load())
    assert encoded(parts) == encoded([whole.process(batch)])
    assert stored(task) == stored(whole)


@pytest.mark.parametrize("config", CONFIGS)
def test_one_record_at_a_time_gives_the_same_bytes_and_unique_ids(config):
    task, batch, whole = new_task(**config), records(DIRTY), replay(DIRTY, **config)
    assert encoded([task.process(batch[place : place + 1]) for place in range(len(batch))]) == encoded([whole])
    ids = [message.id for message in whole.predictions + whole.drift]
    assert len(set(ids)) == len(ids)
    assert whole.drift


def test_a_symbol_is_untouched_by_the_others():
    config = {"horizon": [3, "20s"], "report_every": 50}
    alone = replay([each for each in DIRTY if isinstance(each, Clock) or b'"B"' in records([each]).values[0]], **config)
    together = replay(DIRTY, **config)
    for name in ("predictions", "drift"):
        own = [message for message in getattr(together, name) if message.symbol == "B"]
        assert msgspec.json.encode(own) == msgspec.json.encode(getattr(alone, name))


def test_ids_differ_when_a_forgotten_key_returns_with_the_same_tick():
    a, b = walk(1, symbol="A") + walk(1, symbol="B")
    assert len({each.id for each in replay([a, b, a, Erase("A"), a, b], max_keys=1).predictions}) == 5


def test_each_tick_gets_an_output_for_each_horizon():
    outputs = msgspec.json.decode(msgspec.json.encode(replay(walk(300), horizon=[10, "5s"]).predictions))
    assert [(each["event_id"], each["horizon"]) for each in outputs] == [
        (f"X{tick}", horizon) for tick in range(300) for horizon in (10, "5s")
    ]
    assert (outputs[0]["ready"], outputs[0]["volatility"], outputs[0]["ts_us"]) == (False, None, START_S * 10**6)
    for last, ticks in zip(outputs[-2:], (10, 5), strict=True):
        assert last["ready"]
        assert last["lower"] < last["forecast"] < last["upper"]
        assert last["volatility"] == pytest.approx(1e-4 * ticks**0.5, rel=0.3)


def test_bars_give_one_output_each_at_their_end():
    outputs = replay([*walk(1000), Clock(0, final=True)], horizon="20s", bar="10s")
    assert [each.ts_us for each in outputs.predictions] == [(START_S + 10 * bar) * 10**6 for bar in range(1, 101)]
    assert outputs.predictions[-1].volatility == pytest.approx(1e-4 * 20**0.5, rel=0.4)
    assert outputs.accepted == 1000


@pytest.mark.parametrize("field", ["price", "ts"])
def test_impossible_numbers_are_rejected_and_teach_nothing(field):
    good, wrong = walk(300), [b"NaN", b'"NaN"', b'"inf"', b"1e999", b"1e200", b"null", b'""', b"true"]
    template = msgspec.json.encode(good[150] | {field: "?", "id": "bad"})
    clean, dirty = new_task(), new_task()
    outputs = dirty.process(records([*good[:150], *(template.replace(b'"?"', each) for each in wrong), *good[150:]]))
    assert len(outputs.rejected) == len(wrong)
    assert encoded([outputs])[0] == encoded([clean.process(records(good))])[0]
    assert stored(dirty) == stored(clean)


def test_late_and_repeated_ticks_are_rejected_with_their_place():
    first, second, third = walk(3)
    outputs = replay([first, third, second, third, third | {"id": 5}])
    assert [(each.reason, each.offset) for each in outputs.rejected] == [("late", 2), ("duplicate", 3)]
    assert [each.event_id for each in outputs.predictions] == ["X0", "X2", 5]


@pytest.mark.parametrize("horizon", [10, "5s"])
@pytest.mark.parametrize(
    ("fault", "flag"),
    [
        ({"price": 104.7}, "price_jump"),
        ({"ts": START_S + DAY_S}, "time_jump"),
        ({"bid": 100.1, "ask": 100}, "crossed_quote"),
    ],
)
def test_a_lone_suspect_tick_is_flagged_and_changes_no_other_forecast(horizon, fault, flag):
    good = walk(600)
    predictions = replay([*good[:300], good[300] | fault | {"id": "odd"}, *good[300:]], horizon=horizon).predictions
    assert predictions.pop(300).suspect == flag
    assert numbers(predictions) == numbers(replay(good, horizon=horizon).predictions)


def test_a_lasting_move_is_accepted_in_three_ticks():
    ticks = walk(600)
    predictions = replay(ticks[:300] + moved(ticks[300:], 1.047)).predictions
    assert [tick for tick, each in enumerate(predictions) if each.suspect] == [300, 301, 302]


@pytest.mark.parametrize(("factor", "least", "most"), [(0.9, 1.5, 10), (0.78, 2, 10), (0.25, 0.7, 1.3)])
def test_a_crash_day_is_learned_but_a_split_is_not(factor, least, most):
    days = walk(600, sd=0.01, every_s=DAY_S)
    predictions = replay(days[:500] + moved(days[500:], factor), horizon=1).predictions
    assert least < predictions[502].volatility / predictions[499].volatility < most


@pytest.mark.parametrize("config", [{"horizon": [10, "5s"]}, {"bar": "5s"}])
def test_the_future_changes_no_earlier_output(config):
    ticks = walk(2000)
    before = replay(ticks[:1000], **config).predictions
    for future in (ticks[1000:], walk(2000, seed=1)[1000:]):
        assert numbers(replay(ticks[:1000] + future, **config).predictions[: len(before)]) == numbers(before)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_walk_gives_no_skill_and_next_to_no_harm(seed):
    task = new_task()
    task.process(records(walk(20_000, seed)))
    scores = task.pipeline.summary()["horizons"]["10"]
    assert abs(scores["skill"]) < 0.002
    assert 0.88 < scores["coverage"] < 0.92


def test_a_regime_change_raises_an_alarm():
    calm, wild = walk(5000), walk(6000, seed=1, sd=3e-4)[5000:]
    outputs = replay(calm + moved(wild, calm[-1]["price"] / wild[0]["price"]))
    alarms = [each for each in outputs.drift if hasattr(each, "watching")]
    assert 5000 < min(each.ts_us for each in alarms) // 10**6 - START_S < 5300
    assert ("error", "spread_up") in {(each.watching, each.change) for each in alarms}
    assert outputs.alarms.total() == len(alarms)
    assert [each.ts_us for each in outputs.drift] == sorted(each.ts_us for each in outputs.drift)


def test_a_planted_book_signal_is_found_and_reported():
    random, task = np.random.default_rng(0), new_task(1, features=["returns", "imbalance"])
    imbalance = random.uniform(-1, 1, 5001)
    mids = 100 * np.exp(np.cumsum(1e-4 * np.roll(imbalance, 1) + random.normal(0, 1e-4, 5001)))
    quotes = [
        {"ts": START_S + tick, "symbol": "X", "bid": mid, "ask": mid, "bid_size": 1 + lean, "ask_size": 1 - lean}
        for tick, (mid, lean) in enumerate(zip(mids.tolist(), imbalance.tolist(), strict=True))
    ]
    report = task.process(records(quotes)).drift[-1]
    assert report.coefficients["imbalance"] == pytest.approx(1e-4, rel=0.15)
    assert report.skill == pytest.approx(0.25, abs=0.04)
    assert task.pipeline.explain("X")["horizons"]["1"]["coefficients"] == report.coefficients
    assert {each.name: each.value for each in task.pipeline.readings()}["forecast_skill"] == report.recent_skill


def test_the_python_interfaces_agree_with_the_pipeline():
    ticks, config = walk(200), ForecastSettings(horizon="5s")
    expected = [each.upper for each in replay(ticks, horizon="5s").predictions]
    times, prices = [tick["ts"] * 10**6 for tick in ticks], [tick["price"] for tick in ticks]
    np.testing.assert_array_equal(Forecaster(config).learn_many(times, price=prices).upper[:, 0], expected)
    forecaster, found = Forecaster(config), []
    for ts_us, price in zip(times, prices, strict=True):
        forecaster.learn_one({"ts_us": ts_us, "price": price})
        found.append(forecaster.predict_one()["5s"]["upper"])
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(ValueError, match="`price` must be positive"):
        forecaster.learn_many([1], price=[0])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"horizon": 0}, "`horizon` must be"),
        ({"horizon": []}, "`horizon` must list"),
        ({"horizon": ["60s", "1m"]}, "differ"),
        ({"horizon": "soon"}, "not a duration"),
        ({"horizon": "90s", "bar": "1m"}, "whole number of bars"),
        ({"features": ["luck"]}, "no feature 'luck'"),
        ({"related": "SPY"}, "related: Expected `array`"),
        ({"related": list("ABCDEFGH"), "lags": 20}, "`features` and `related` must give at most 128"),
        ({"lag": 3}, "Did you mean 'lags'"),
    ],
)
def test_a_wrong_setting_is_named(config, message):
    with pytest.raises(UsageError, match=message):
        new_task(**config)
