import gzip

import pytest

from benchmarks.contender import TrialFailed
from benchmarks.convert import binance_quotes
from benchmarks.peers.quotes import Quote
from benchmarks.peers.river_forecast import Forecaster
from benchmarks.rates import delays, steady_rate
from benchmarks.results import MEDIAN_DELAY, THROUGHPUT, Results


@pytest.mark.parametrize("batch", [1, 100, 2500])
def test_rate_ignores_start_up_and_batch_size(batch):
    written_ms = [60_000 + (index // batch + 1) * batch for index in range(10_000)]
    written_ms[0] = 0
    assert steady_rate(written_ms) == pytest.approx(1000)


def test_a_backlog_written_at_once_has_no_rate():
    with pytest.raises(TrialFailed, match="--events"):
        steady_rate([5] * 100)


def test_delays_pair_outputs_with_events_by_key():
    assert delays([(b"a", 0), (b"b", 1), (b"a", 2)], [(b"b", 2), (b"a", 5), (b"a", 6)]) == [5, 1, 4]


@pytest.mark.parametrize(("measure", "lead"), [(THROUGHPUT, "4.00x"), (MEDIAN_DELAY, "0.25x")])
def test_lead_follows_the_direction_of_the_measure(measure, lead):
    results = Results()
    results.add(measure, "driftline", 8)
    results.add(measure, "peer", 2)
    assert lead in results.table()


def test_an_overloaded_contender_is_pointed_out():
    results = Results()
    results.add(MEDIAN_DELAY, "steady", 12)
    results.add(MEDIAN_DELAY, "behind", 800)
    assert results.queued() == ["behind"]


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
