from datetime import UTC, datetime

import numpy as np
import pytest

from state.errors import UsageError
from state.stores.folder import FolderStore
from stream.settings import Definition
from stream.task import Task
from tests.stream.test_forecast import DAY_S, START_S, encoded, moved, records, walk
from tests.stream.test_risk import END, noise, ticks

NEW_YORK = {"hours": "09:30-16:00", "zone": "America/New_York"}
both_kinds = pytest.mark.parametrize("kind", ["forecast", "risk"])


def new_task(kind, step, given):
    return Task(Definition.of(kind, ({"horizon": 1} if kind == "forecast" else {"bar": step}) | given))


def run(kind, events, step="1s", **given):
    task = new_task(kind, step, given)
    outputs = task.process(records([*events, END]))
    return outputs, task.pipeline.summary()["hygiene"], task.pipeline


def delayed(events, seconds):
    return [tick | {"ts": tick["ts"] + seconds} for tick in events]


@both_kinds
def test_a_zero_price_is_counted_and_makes_no_return(kind):
    events = [tick | {"price": price} for tick, price in zip(walk(3), [100, "0", 100.01], strict=True)]
    outputs, counts, pipeline = run(kind, events)
    assert counts["rejected"] == {"bad_price": 1}
    assert ("hygiene_rejected_total", {"reason": "bad_price"}, 1) in [(r[0], *r[2:]) for r in pipeline.readings()]
    learned = outputs.predictions[-1].log_return if kind == "risk" else pipeline.summary()["horizons"]["1"]["rmse"]
    assert learned == pytest.approx(1e-4, rel=1e-3)


@both_kinds
def test_late_and_repeated_ticks_are_counted(kind):
    events = [tick | {"ts": START_S + second} for tick, second in zip(walk(4), [10, 12, 11, 12], strict=True)]
    outputs, counts, _ = run(kind, events)
    assert ([each.offset for each in outputs.rejected], counts["rejected"]) == ([2], {"late": 1})
    outputs, counts, _ = run(kind, walk(100) + walk(120)[50:])
    assert (outputs.accepted, counts["rejected"]) == (120, {"duplicate": 50})


@both_kinds
@pytest.mark.parametrize("ratio", [4, 1.5, 0.1, 1])
@pytest.mark.parametrize("by", ["setting", "tick", "both"])
def test_a_declared_split_changes_no_volatility(kind, ratio, by):
    """A ratio of 1 stands for prices that were adjusted already."""
    days, declared = walk(230, sd=0.01, every_s=DAY_S), ratio if ratio != 1 else 4
    events = days[:200] + moved(days[200:], 1 / ratio)
    if by != "setting":
        events[200]["split"] = declared
    at = datetime.fromtimestamp(days[200]["ts"], UTC).date().isoformat()
    splits = [] if by == "tick" else [{"symbol": "X", "at": at, "ratio": declared}]
    outputs, counts, _ = run(kind, events, "1d", splits=splits)
    clean = run(kind, days, "1d")[0].predictions
    np.testing.assert_allclose(*([each.volatility for each in both] for both in (outputs.predictions, clean)), 1e-6)
    assert counts["flagged_ticks"] == ({} if ratio == 1 else {"declared_split": 1})


@both_kinds
def test_an_undeclared_split_is_flagged_and_not_learned(kind):
    days = walk(230, sd=0.01, every_s=DAY_S)
    outputs, counts, _ = run(kind, days[:200] + moved(days[200:], 0.25), "1d")
    assert [each.suspect for each in outputs.predictions].count("split") == counts["flagged_ticks"]["split"] == 1
    assert max(each.volatility for each in outputs.predictions[200:]) < 0.015


@both_kinds
@pytest.mark.parametrize("hole_s", [600, 2 * DAY_S])
def test_a_hole_is_announced_and_is_no_step(kind, hole_s):
    events = walk(400)
    predictions = run(kind, events[:300] + delayed(moved(events[300:], 1.004), hole_s))[0].predictions
    announced = [place for place, each in enumerate(predictions) if each.after_gap]
    assert announced == ([300, 301] if kind == "risk" else [300, 301, 302])
    assert all(0.7e-4 < each.volatility < 1.4e-4 for each in predictions[300:])


def test_a_weekend_gives_a_horizon_of_one_day_no_label():
    weekdays = [tick for day, tick in enumerate(walk(140, sd=0.01, every_s=DAY_S)) if day % 7 < 5]
    assert run("forecast", weekdays, horizon="1d")[2].summary()["horizons"]["1d"]["labels"] == 80


@both_kinds
def test_a_session_follows_its_zone_and_its_breaks_are_gaps(kind):
    friday = int(datetime(2026, 3, 6, tzinfo=UTC).timestamp())  # The clocks change that Sunday.
    events = delayed(walk(4 * 48, every_s=1800), friday - START_S)
    outputs, counts, _ = run(kind, events, "30m", session=NEW_YORK)
    assert counts["rejected"] == {"out_of_session": 4 * 48 - 28}
    [reopening] = [each for each in outputs.predictions if each.after_gap]
    assert reopening.ts_us == 1e6 * (friday + 3 * DAY_S + 3600 * (14 if kind == "risk" else 13.5))


def test_daily_closes_within_a_session_are_ordinary_steps():
    closes = delayed(walk(140, sd=0.01, every_s=DAY_S), -3 * 3600)
    outputs, counts, _ = run("forecast", closes, session=NEW_YORK)
    assert (len(outputs.predictions), counts["flagged_ticks"]) == (100, {})


@both_kinds
def test_batches_and_restores_change_nothing(kind, tmp_path):
    events = delayed(walk(600, every_s=600), -8 * 3600)
    events[143:] = moved(events[143:], 0.5)
    events[300:305] = delayed(events[300:305], 364 * DAY_S)
    given = {"session": NEW_YORK, "splits": [{"symbol": "X", "at": "2023-11-15", "ratio": 2}]}
    whole, counts, _ = run(kind, events, "10m", **given)
    task, batches, store, feed = new_task(kind, "10m", given), [], FolderStore(tmp_path), records([*events, END])
    for start in range(0, len(feed), 38):
        batches.append(task.process(feed[start : start + 38]))
        store.save(task.changes())
        task = Task.restore(store.load())
    assert counts["flagged_ticks"]["declared_split"] == 1
    assert encoded(batches) == encoded([whole])


@pytest.mark.parametrize(("fault", "named"), [({"zone": "Mars"}, "Mars"), ({"hours": "9-16"}, "09:30-16:00")])
def test_a_wrong_session_is_refused(fault, named):
    with pytest.raises(UsageError, match=named):
        run("forecast", [], session=NEW_YORK | fault)


@both_kinds
@pytest.mark.parametrize("symbols", ["A", "ABCD"])
@pytest.mark.parametrize("start", [0, 4, 100])
def test_a_clock_dragged_into_the_future_comes_back(kind, symbols, start):
    width = len(symbols)
    events = ticks(dict(zip(symbols, noise(width, 200) / 100, strict=True)), every_s=1)
    wrong = slice(start * width, (start + 5) * width)
    events[wrong] = delayed(events[wrong], 365 * DAY_S)
    outputs = run(kind, events)[0]
    assert len(outputs.rejected) <= 20 * width
    assert len({each.ts_us for each in outputs.predictions[-50 * width :]}) == 50
    assert outputs.predictions[-1].ts_us // 10**6 - START_S in (199, 200)
    assert 0.6e-4 < outputs.predictions[-1].volatility < 1.5e-4


def test_old_ticks_sent_again_do_not_set_the_clock_back():
    days = [tick | {"id": None} for tick in walk(100, sd=0.01, every_s=DAY_S)]
    assert run("forecast", days + days[:-1])[1]["rejected"] == {"late": 99}


@both_kinds
@pytest.mark.parametrize("place", [0, 1, 2, 5, 15])
@pytest.mark.parametrize("factor", [1.047, 0.013])
def test_a_bad_print_among_the_first_ticks_is_not_learned(kind, place, factor):
    events = walk(40)
    events[place]["price"] *= factor
    assert run(kind, events)[0].predictions[-1].volatility < 2e-4


def test_a_storm_of_some_weeks_raises_one_alarm():
    returns = np.random.default_rng(0).standard_t(4, 1000) / 100
    returns[800:840] *= 5
    drift = run("risk", ticks({"A": returns}), "1d")[0].drift
    [alarm] = [each for each in drift if hasattr(each, "watching")]
    assert 800 < (alarm.ts_us // 10**6 - START_S) / DAY_S < 830
