import json
import logging

from prometheus_client import CollectorRegistry, generate_latest

from stream.pipelines import Reading
from stream.service.latency import Latency
from stream.service.logs import start_logging
from stream.service.metrics import Board, Report


def page(board):
    registry = CollectorRegistry()
    registry.register(board)
    return generate_latest(registry).decode()


def test_readiness_follows_restore_and_liveness_follows_progress():
    now = [0.0]
    board = Board(loops=2, clock=lambda: now[0])
    assert (board.why_not_alive(), board.why_not_ready()) == (None, "starting")
    board.post(Report((0, "a"), 0, [Reading("staleness_seconds", "Age.", {}, 5)]))
    board.post(Report((0, "b"), 0, [], ready=False))
    assert board.why_not_ready().endswith(": b")
    board.post(Report((0, "b"), 0, []))
    assert board.why_not_ready() is None
    now[0] = 200
    assert "no progress for 200 s" in board.why_not_alive()
    assert "driftline_staleness_seconds 205.0" in page(board)


def test_latency_is_a_histogram():
    latency, board = Latency(), Board()
    for seconds in (0.01, 0.2, 100):
        latency.observe(seconds)
    board.post(Report((0, "a"), 0, list(latency.readings({}))))
    text = page(board)
    assert "# TYPE driftline_latency_seconds histogram" in text
    assert all(line in text for line in ('le="0.01"} 1.0', 'le="60.0"} 2.0', 'le="+Inf"} 3.0', "_count 3.0"))


def test_json_logs_are_one_object_a_line_and_limited(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    start_logging("json")
    for number in range(2000):
        logging.getLogger("driftline").warning('a "line"\n%d', number // 2)
    lines = list(map(json.loads, capsys.readouterr().err.splitlines()))
    assert [line["message"] for line in lines] == [f'a "line"\n{number}' for number in range(500)]
    assert lines[0]["level"] == "warning"
