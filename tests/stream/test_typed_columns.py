"""A table read by its typed columns gives just what its rows give as JSON."""

from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from math import inf, nan

import msgspec
import numpy as np
import polars
import pytest

from stream.decoding.columns import ColumnReader
from stream.files import read_records, tables
from stream.files.cells import FrameCells
from stream.replay import replay_frame
from stream.settings import Definition
from stream.task import Task

ROWS = 40
NUMBERS = [
    (polars.Float64, [0.1, -2.5, 3.0, 1e-310, 0.0, -0.0, 7e20]),
    (polars.Float64, [0.1, 2.0, None, nan, inf, -inf]),
    (polars.Float32, [0.1, 16.7, None, nan]),
    (polars.Int64, [0, 1, 2**53 + 1, 9]),
    (polars.Int8, [0, 1, 2, None]),
    (polars.UInt64, [1, 2**64 - 1]),
    (polars.Decimal(9, 2), [Decimal("1.10"), Decimal("2"), None]),
    (polars.String, ["1.5", "2", None]),
    (polars.Null, [None]),
]
WORDS = [
    (polars.String, ["a b", 'q"é\n', "1", "true", None]),
    (polars.Categorical, ["a", "b", "c"]),
    (polars.Enum(["a", "b"]), ["a", "b", None]),
    (polars.Binary, [b"a", b"b"]),
    (polars.Int32, [1, 2, 3]),
]
AWKWARD = [
    (polars.Float64, [1.0, -1.0, 1e50, -1e70]),
    (polars.Boolean, [True, False, None]),
    (polars.String, ["", "NaN", "n/a", "4", "x" * 1100]),
    (polars.Date, [date(2026, 3, 2), None]),
    (polars.List(polars.Int64), [[1], []]),
]
MOMENTS = [datetime(2026, 3, 2, 1, 2, 3, 456_000), datetime(2026, 7, 1)]
TIMES = [
    (polars.Int64, [1_772_000_000, 1_772_000_060]),
    (polars.Int64, [1_772_000_000, 1_772_000_060_000, -5, 2**62 + 2**61 + 2**60]),
    (polars.Int64, [1_772_000_000_123, None]),
    (polars.Float64, [1_772_000_000.25, 1_772_000_001.1]),
    (polars.Datetime("ms"), MOMENTS),
    (polars.Datetime("ns", "Asia/Tokyo"), MOMENTS),
    (polars.Datetime("us"), [*MOMENTS, datetime(1500, 1, 1)]),
    (polars.String, ["2026-03-02", "soon"]),
]
CLASSIFY = {"task": "classification", "models": ["logistic"], "max_classes": 3}
CONFIGS = [
    {},
    {"key": "k", "weight": "w", "max_keys": 2},
    {"categories": ["b"], "text": ["k"], "input": {"time_zone": "America/New_York"}},
    CLASSIFY,
    CLASSIFY | {"key": "k", "features": ["a", "k"], "label_timeout": 5},
]


ROW_CELLS = {"a": NUMBERS, "b": NUMBERS + WORDS, "y": NUMBERS, "w": NUMBERS, "k": WORDS, "id": WORDS, "ts": TIMES}


def table(random, choices=ROW_CELLS, optional=("id", "ts")):
    columns = []
    for name, usual in choices.items():
        among = AWKWARD + WORDS + NUMBERS if random.random() < 0.15 else usual
        kind, cells = among[random.integers(len(among))]
        if name not in optional or random.random() < 0.6:
            columns.append(polars.Series(name, [cells[at] for at in random.integers(len(cells), size=ROWS)], kind))
    return polars.DataFrame(columns)


def results(definition, batches):
    task = Task(definition)
    outputs = [task.process(records) for records in batches]
    messages = [
        msgspec.json.encode([one for each in outputs for one in getattr(each, name)])
        for name in ("predictions", "prediction_keys", "drift", "rejected")
    ]
    return messages, [(chunk.keys, list(map(bytes, chunk.columns.values()))) for chunk in task.copy().added]


@pytest.mark.parametrize("seed", range(len(CONFIGS)))
def test_typed_columns_equal_json(tmp_path, monkeypatch, seed):
    base = {"task": "regression", "label": "y", "features": ["a", "b"], "models": ["ridge"], "max_pending": 50}
    definition, random = Definition.of("supervised", base | CONFIGS[seed]), np.random.default_rng(seed)
    read, typed = ColumnReader.read, []
    monkeypatch.setattr(ColumnReader, "read", lambda *given: typed.append(read(*given)) or typed[-1])
    for _ in range(50):
        (frame := table(random)).write_parquet(tmp_path / "t.parquet")
        [records] = read_records([tmp_path / "t.parquet"], definition, as_written=True)
        as_json = replace(records, values=list(records.values))
        assert results(definition, [records[:7], records[7:]]) == results(definition, [as_json]), frame
    assert sum(map(bool, typed)) >= 25


PRICES = [
    (polars.Float64, [100.0, 100.1, 99.9]),
    (polars.Float64, [100.0, 100.2, None, nan]),
    (polars.Float32, [100.1, 99.5]),
    (polars.Int64, [100, 101]),
]
IDS = [(polars.Int64, list(range(-30, 30))), (polars.Float64, [1.0, 2.0, None]), *WORDS]


@pytest.mark.parametrize(
    ("kind", "settings"), [("forecast", {"horizon": 2}), ("forecast", {"horizon": [1, "5s"]}), ("risk", {"bar": "1s"})]
)
def test_typed_ticks_equal_json(tmp_path, monkeypatch, kind, settings):
    definition, random = Definition.of(kind, settings), np.random.default_rng(len(str(settings)))
    choices = {"symbol": WORDS[1::3], "id": IDS, "ts": TIMES, "size": NUMBERS, "price": PRICES, "bid": PRICES}
    read, typed = ColumnReader.read, []
    monkeypatch.setattr(ColumnReader, "read", lambda *given: typed.append(read(*given)) or typed[-1])
    for _ in range(60):
        frame = table(random, choices | {"ask": PRICES}, optional=("id", "size", "bid"))
        frame.write_parquet(tmp_path / "t.parquet")
        [records] = read_records([tmp_path / "t.parquet"], definition, as_written=True)
        as_json = replace(records, values=list(records.values))
        assert results(definition, [records[:7], records[7:]]) == results(definition, [as_json]), frame
    assert sum(map(bool, typed)) >= 20


def test_a_row_too_long_for_a_record_is_not_read_by_column():
    assert FrameCells(polars.DataFrame({"a": ["short"]})).within_limits()
    assert not FrameCells(polars.DataFrame({"a": ["\0" * 200_000]})).within_limits()


def test_a_pandas_frame_is_read_alike_by_column_and_by_row():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(
        {
            "ts": pandas.date_range("2026-03-02", periods=4, freq="1500ms", tz="Asia/Tokyo"),
            "a": np.array([0.1, nan, 3, inf], np.float32),
            "b": ["x", None, "y", "x"],
            "y": [1, 2, 3, 5],
        }
    )
    settings = {"kind": "supervised", "task": "regression", "label": "y", "features": ["a", "b"], "models": ["ridge"]}
    config = {"pipelines": {"p": settings}}
    by_column, by_row = (replay_frame(config, each) for each in (frame, frame.assign(odd=[1, "a", None, 2.5])))
    pandas.testing.assert_frame_equal(by_column.predictions, by_row.predictions)
    assert by_column.summary == by_row.summary


@pytest.mark.parametrize("backwards", [False, True])
def test_long_parquet_files_are_put_in_time_order(tmp_path, monkeypatch, backwards):
    monkeypatch.setattr(tables, "BATCH_EVENTS", 16)
    monkeypatch.setattr(tables, "_READ_CELLS", 90)
    frame = polars.DataFrame({"ts": 1_772_000_000 + np.arange(400), "a": 1.0, "y": 2.0})
    frame[:200].write_parquet(tmp_path / "early.parquet")
    (frame[200:].reverse() if backwards else frame[200:]).write_parquet(tmp_path / "late.parquet")
    definition = Definition.of(
        "supervised", {"task": "regression", "label": "y", "features": ["a"], "models": ["mean"]}
    )
    batches = list(read_records([tmp_path / "late.parquet", tmp_path / "early.parquet"], definition))
    assert [msgspec.json.decode(value)["ts"] for each in batches for value in each.values] == frame["ts"].to_list()
    assert all(isinstance(each.values, FrameCells) for each in batches) != backwards
