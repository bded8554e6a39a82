import json

from stream.records import Records
from stream.settings import Definition
from stream.task import Task


def test_trades_may_trail_quotes_but_not_each_other():
    quote, trade = {"bid": 100, "ask": 100.1}, {"price": 100.1}
    ticks = [(10, trade), (5000, quote), (4990, trade), (4980, trade), (4999, quote), (9000, quote), (6000, trade)]
    lines = [json.dumps({"ts": 1_700_000_000_000 + ms, "symbol": "A"} | tick).encode() for ms, tick in ticks]
    outputs = Task(Definition.of("forecast", {"horizon": 1})).process(Records.of(lines))
    assert [(one.offset, one.reason) for one in outputs.rejected] == [(3, "late"), (4, "late"), (6, "late")]
    assert outputs.predictions[2].ts_us == outputs.predictions[1].ts_us
