import numpy as np
import pytest

from learners.market.forecaster import Forecaster
from learners.market.gate import Gate
from learners.market.related import Related
from learners.market.samples import TickColumns
from learners.market.settings import ForecastSettings
from state.table import Table
from stream.pipelines import Needs
from stream.records import Erase
from tests.stream.test_forecast import START_S, new_task, numbers, records, replay, walk


def index_and_stock(lag, count=4001):
    """Each second, the index and then a stock that takes 0.8 of the index's return of `lag` seconds before."""
    index, noise = np.random.default_rng(3).normal(0, 1e-4, (2, count))
    prices = 100 * np.exp(np.cumsum([index, 0.8 * np.roll(index, lag) + 0.6 * noise], axis=1))
    return [
        {"ts": START_S + second, "symbol": symbol, "price": price}
        for second, pair in enumerate(prices.T.tolist())
        for symbol, price in zip(("SPY", "X"), pair, strict=True)
    ]


def scores_of_stock(ticks, **config):
    task = new_task(1, **config)
    task.process(records(ticks))
    return task.pipeline.explain("X")["horizons"]["1"]


@pytest.mark.parametrize("config", [{}, {"bar": "1s"}])
def test_a_planted_lead_is_recovered(config):
    scores = scores_of_stock(index_and_stock(lag=1), related=["SPY"], **config)
    assert scores["skill"] == pytest.approx(0.64, abs=0.05)
    assert scores["coefficients"]["SPY.returns_1"] == pytest.approx(0.8, abs=0.15)
    assert scores_of_stock(index_and_stock(lag=1), **config)["skill"] < 0.01


@pytest.mark.parametrize("config", [{}, {"bar": "1s"}])
def test_a_later_move_of_the_index_is_not_seen_even_if_it_arrives_first(config):
    ticks = sorted(index_and_stock(lag=0), key=lambda tick: tick["ts"] - 3 * (tick["symbol"] == "SPY"))
    assert scores_of_stock(ticks, related=["SPY"], **config)["skill"] < 0.01


def test_an_absent_symbol_gets_no_weight():
    scores = scores_of_stock(walk(1500), related=["SPY"])
    assert [weight for name, weight in scores["coefficients"].items() if name.startswith("SPY.")] == [0] * 4
    assert scores["rmse"] == pytest.approx(scores_of_stock(walk(1500))["rmse"], rel=1e-3)


@pytest.mark.parametrize("erased", [False, True])
def test_a_symbol_that_was_evicted_or_erased_returns_without_a_jump(erased):
    table = Table(2)
    gate, related = Gate(table, "gate", 4), Related(table, Table.shared(), ["SPY"], 1, np.empty(0), 0)

    def seen_by_stock(second, index_price):
        unknown = np.full((5, 2), np.nan)
        ticks = TickColumns(np.full(2, second * 10**6), np.zeros(2, int), np.array([index_price, 5.0]), *unknown)
        samples, _ = gate.run(table.admit(["SPY", "X"]), ticks)
        return related.run(samples, samples)[1, 0]

    before = [seen_by_stock(0, 100), seen_by_stock(1, 101)]
    table.evict(table.find(["SPY"]))
    if erased:
        related.erase("SPY")
    assert [*before, seen_by_stock(2, 300), seen_by_stock(3, 306)] == pytest.approx(np.log([1, 1.01, 1, 1.02]))


def test_erasing_the_symbol_deletes_its_history():
    task = new_task(related=["SPY"])
    task.process(records([*index_and_stock(1, 50), Erase("SPY")]))
    columns = task.pipeline.tables["shared"].columns
    assert not columns["related.level"].array.any()
    assert not columns["related.ts_us"].array.any()


def test_the_future_changes_no_earlier_forecast():
    ticks = index_and_stock(1, 500)
    before = replay(ticks[:600], related=["SPY"]).predictions
    assert numbers(replay(ticks, related=["SPY"]).predictions[:600]) == numbers(before)


def test_asking_in_python_repeats_the_last_answer():
    ticks, forecaster = index_and_stock(1, 500), Forecaster(ForecastSettings(horizon=1, related=("SPY",)))
    times, symbols, prices = zip(*(tick.values() for tick in ticks), strict=True)
    answers = forecaster.learn_many(np.array(times) * 10**6, symbols, price=prices)
    assert forecaster.predict_one("X")[1]["forecast"] == answers.forecast[-1, 0] != 0


def test_only_related_symbols_call_for_one_partition_and_more_state():
    plain, related = new_task(), new_task(related=["SPY"])
    assert related.pipeline.needs(related.definition.settings()) == Needs(merged=True, spread=False)
    assert plain.pipeline.needs(plain.definition.settings()) == Needs(key_table="keys")
    assert not [name for table in plain.pipeline.tables.values() for name in table.columns if "related" in name]
