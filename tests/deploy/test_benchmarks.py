import gzip
import json
import os
import sys
from collections import Counter
from importlib import import_module

import numpy as np
import pytest

from benchmarks.contender import Contender, TrialFailed, memory_mb
from benchmarks.convert import binance_quotes
from benchmarks.jobs import JOBS
from benchmarks.peers.quotes import Quote
from benchmarks.peers.river_forecast import Forecaster
from benchmarks.rates import Commit, delays, steady
from benchmarks.results import RATE, Figure, Results

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def peer_outputs(kind, count, keys):
    peer = import_module(JOBS[kind].peer)
    answers = getattr(peer, "answers", lambda message: [peer.answer(message)])
    return [json.loads(output) for _, message in JOBS[kind].messages(count, keys) for output in answers(message)]


@pytest.mark.parametrize("batch", [1, 100, 2500])
def test_rate_and_cost_ignore_start_up_and_batch_size(batch):
    commits = [Commit(60 + done / 1000, 9 + done / 2000, done) for done in range(batch, 10_001, batch)]
    assert steady([Commit(0, 0, 1), *commits]) == pytest.approx((1000, 500))


def test_a_backlog_written_at_once_has_no_rate():
    with pytest.raises(TrialFailed, match="--scale"):
        steady([Commit(5, 1, 100)])


def test_delays_pair_outputs_with_events_by_key():
    assert delays([(b"a", 0), (b"b", 1), (b"a", 2)], [(b"b", 2), (b"a", 5), (b"a", 6)]) == [5, 1, 4]


@pytest.mark.parametrize(("figure", "lead"), [(RATE, "4.00x"), (Figure("ms", 1, "lower"), "0.25x")])
def test_lead_follows_the_direction_of_the_figure(figure, lead):
    results = Results()
    results.add("case", "driftline", {figure: 8})
    results.add("case", "peer", {figure: 2})
    assert lead in results.table()


def test_the_worst_lead_is_over_a_peer_and_a_bare_loop_meets_its_own_client(tmp_path):
    results = Results(tmp_path / "figures.json")
    for name, rate in {"driftline-a": 2, "driftline-b": 8, "peer": 4, "bare-b": 80}.items():
        for noise in (0.5, 1, 3):
            results.add("case", name, {RATE: rate * noise}, peak_mb=10 * noise)
    assert "0.50x a **worst**, 2.00x b" in results.table()
    bare = json.loads((tmp_path / "figures.json").read_text())[-1]
    assert (bare["median"], bare["peak_mb"], bare["leads"]) == (80, 10, {"driftline-b": 0.1})


@pytest.mark.parametrize("kind", JOBS)
def test_a_job_has_all_its_keys_and_its_peer_answers_each_event(kind):
    job = JOBS[kind]
    assert job.messages(200, 50) == job.messages(200, 50)
    assert len(dict(job.messages(200, 50))) == 50
    assert 0 <= 200 - len(peer_outputs(kind, 200, 50)) <= job.open_per_key * 50


def test_the_risk_peer_finds_volatility_and_a_mean_beta_of_one():
    last = peer_outputs("risk", 6000, 20)[-20:]
    assert np.mean([output["beta"] for output in last]) == pytest.approx(1, rel=0.01)
    assert np.mean([output["volatility"] for output in last]) == pytest.approx(1.4e-3, rel=0.3)


def test_the_supervised_peer_comes_close_to_the_noise():
    predictions = np.array([output["prediction"] for output in peer_outputs("supervised", 2000, 2)])
    assert np.std((predictions - JOBS["supervised"].events(2000, 2)["y"].to_numpy())[1000:]) < 1.2


def test_a_schedule_keeps_its_rate_and_each_keys_order():
    paced = pytest.importorskip("benchmarks.measures.paced", reason="needs the bench extra")
    due = paced.schedule(JOBS["forecast"].messages(5000, 100), 10_000, 4)
    assert set(Counter(due_s for _, due_s in due).values()) == {10}
    assert due[-1][1] == pytest.approx(0.5, abs=0.006)
    ticks = [(key, json.loads(value)["id"]) for (key, value), _ in due]
    assert sorted(ticks, key=lambda tick: tick[0]) == sorted(ticks)


def test_a_pack_holds_one_symbols_ticks():
    backlog = pytest.importorskip("benchmarks.measures.backlog", reason="needs the bench extra")
    packs = backlog.packed_quotes(15_000)
    assert len(packs) == 100
    assert all([tick["symbol"] for tick in json.loads(value)] == [key.decode()] * 100 for key, value in packs)


@on_linux
def test_peak_memory_is_the_contenders_own(tmp_path):
    with Contender([sys.executable, "-c", "import time; time.sleep(0.2)"], tmp_path) as contender:
        contender.finish()
    assert 0 < contender.peak_mb() < memory_mb(os.getpid()) / 2


@on_linux
def test_a_contender_that_fails_has_no_figure(tmp_path):
    with pytest.raises(TrialFailed, match="broken"):
        Contender([sys.executable, "-c", "exit('broken')"], tmp_path).finish()


def test_the_peer_learns_a_trend_from_late_labels():
    forecaster = Forecaster()
    for tick in range(2000):
        price = 100 * 1.0001**tick
        output = forecaster.step(Quote(tick, "A", price, price, 1, 1, tick))
        assert output.ready == (tick >= 10)
    assert output.forecast == pytest.approx(1e-3, rel=0.02)


def test_quotes_take_event_time_or_else_receive_time(tmp_path):
    quote = '"u":7,"s":"XY","b":"1.5","B":"2","a":"1.6","A":"3"'
    capture = tmp_path / "spot_xy_1.gz"
    lines = [
        f'5000999 {{"stream":"xy@bookTicker","data":{{{quote}}}}}',
        '5001000 {"stream":"xy@trade","data":{}}',
        f'5002000 {{"stream":"xy@bookTicker","data":{{{quote},"E":6}}}}',
    ]
    capture.write_bytes(gzip.compress("\n".join(lines).encode()))
    fields = {"symbol": "XY.spot", "bid": 1.5, "ask": 1.6, "bid_size": 2, "ask_size": 3, "id": 7}
    assert list(binance_quotes(capture)) == [{"ts": 5000, **fields}, {"ts": 6000, **fields}]
