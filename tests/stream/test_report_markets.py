import json

import numpy as np
import pytest

from state.errors import UsageError
from stream.decoding.settings import InputSettings
from stream.pipelines.forecast import ForecastPipeline
from stream.pipelines.risk import RiskPipeline
from stream.records import Outputs, Records
from stream.report.markets import ForecastObserver, RiskObserver
from stream.report.markets.accounts import read_trades
from stream.report.page import Options

START_US = 1_700_000_000_000_000


def forecast_page(seed, correlation=0.0, count=20_000, copies=1, holdout_us=None, **settings):
    noise = np.random.default_rng(seed).standard_normal(count + 1)
    price = 100 * np.exp(1e-4 * (noise[1:] + correlation * noise[:-1]).cumsum())
    settings = ForecastPipeline.Settings(**{"horizon": 1} | settings)
    pipeline = ForecastPipeline(settings)
    observer = ForecastObserver(pipeline, settings, Options(holdout_us))
    for copy in range(copies):
        pipeline.forecaster.learn_many(START_US + np.arange(count) * 10**6, str(copy), price=price)
    return observer.page()


def skilled(runs, **arguments):
    return sum(forecast_page(seed, **arguments).verdict.outcome == "better" for seed in range(runs))


def test_random_walks_are_seldom_called_skill():
    assert skilled(100) <= 9


def test_a_planted_correlation_is_found():
    assert skilled(100, correlation=0.03) >= 80


def test_overlapping_labels_and_copied_symbols_are_no_evidence():
    assert skilled(30, count=4000, copies=4, horizon=(1, 20, "5s")) <= 4


def test_the_verdict_rests_on_what_follows_the_holdout():
    assert forecast_page(0, 0.3, 4000, bar="1s").verdict.outcome == "better"
    assert "Too little" in forecast_page(0, 0.3, 4000, holdout_us=START_US + 3990 * 10**6).verdict.headline


def test_minimum_variance_beats_equal_weights_where_risks_differ(tmp_path):
    random = np.random.default_rng(0)
    returns = random.standard_normal((400, 8)) * np.linspace(0.003, 0.03, 8) + 0.003 * random.standard_normal((400, 1))
    ticks = [
        json.dumps({"ts": 1_700_000_000 + 86_400 * day, "symbol": f"S{place}", "price": price}).encode()
        for (day, place), price in np.ndenumerate(100 * np.exp(returns.cumsum(axis=0)))
    ]
    (trades := tmp_path / "trades.csv").write_text("ts,symbol,quantity\n2024-01-05,S1,3\n2024-01-05,absent,1\n")
    settings = RiskPipeline.Settings(bar="1d")
    pipeline, records, outputs = RiskPipeline(settings), Records.of(ticks), Outputs()
    observer = RiskObserver(pipeline, settings, Options(trades=trades))
    pipeline.process(records, outputs, False)
    observer.see(records, outputs)
    page = observer.page()
    assert page.verdict.headline == "Less risk than equal weights"
    parts = {part.title: part for part in page.parts}
    assert parts["Your trades"].caption.startswith("1 filled at the symbol's next price; 1 had no")
    assert parts["Correlations by sector"].values.shape == (8, 8)


def test_a_bad_trade_is_named(tmp_path):
    (path := tmp_path / "trades.jsonl").write_text('{"ts":1700000000.5,"symbol":"X","quantity":1.5}\n{"ts":1}\n')
    with pytest.raises(UsageError, match="trade 2: `symbol` is missing"):
        read_trades(path, InputSettings())
