"""CSV that polars splits gives the records, events and errors of CSV that is read with care."""

import msgspec
import numpy as np
import pytest

from state.errors import UsageError
from stream.files import lines, read_records, rows
from stream.pipelines import pipeline_class
from stream.records import Cells, Outputs
from stream.settings import Definition

NUMBERS = ["1.5", "2", "0.1000000000000000055", "3e-5", "9007199254740993", "0", "", " 7 "]
ODD_NUMBERS = [
    "-0",
    "-0.0",
    "1e999",
    "NA",
    "$3.25",
    "(4)",
    "007",
    ".5",
    "+1",
    "1 234",
    "inf",
    "red",
    "a\\b",
    "é",
    '"8"',
]
ODD_TIMES = ["", "ts", "-5", "1772000000.25", "2026-03-02 14:30:00+01:00", "9" * 19, "8" * 19, " ", "01772000000"]
KINDS = {
    "forecast": ({"horizon": 1}, ["ts", "symbol", "price", "size", "id"]),
    "supervised": (
        {"task": "regression", "label": "y", "features": ["k", "a"], "models": ["mean"]},
        ["ts", "k", "a", "y", "id"],
    ),
}


def content(random, titles, delimiter):
    def pick(usual, odd):
        among = odd if random.random() < 0.02 else usual
        return among[random.integers(len(among))]

    table = [titles]
    for at in range(300):
        cells = [pick([str(1_772_000_000 + at)], ODD_TIMES), pick(["A", "B c"], ["", "1"])]
        cells += pick(NUMBERS, ODD_NUMBERS), pick(NUMBERS, ODD_NUMBERS), pick([str(at)], ["", "x"])
        table.append(pick([cells], [cells[1:], [*cells, ""], [*cells, "9"], [], titles]))
    return "\n".join(map(delimiter.join, table))


@pytest.fixture
def read(monkeypatch, tmp_path):
    def call(text, kind, by_polars):
        monkeypatch.setattr(lines, "BLOCK_BYTES", 300)
        monkeypatch.setattr(rows, "_WORTH_POLARS", 1 if by_polars else 10**9)
        (path := tmp_path / "t.csv").write_text(text)
        definition, outputs = Definition.of(kind, KINDS[kind][0]), Outputs()
        pipeline = pipeline_class(kind)(definition.settings())
        batches = list(read_records([path], definition, as_written=True))
        assert any(isinstance(records.values, Cells) for records in batches) == by_polars
        events = [event for records in batches for event in pipeline.understand(records, outputs)]
        numbered = [pair for records in batches for pair in zip(records.offsets, records.values, strict=True)]
        return numbered, msgspec.json.encode(events), outputs.rejected

    return call


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
def test_both_ways_agree(read, kind, delimiter):
    random = np.random.default_rng(ord(delimiter))
    for _ in range(3):
        text = content(random, KINDS[kind][1], delimiter)
        assert read(text, kind, by_polars=True) == read(text, kind, by_polars=False)


@pytest.mark.parametrize(("row", "words"), [("1.77246E+12;A;1", "last digits"), ("1772000001;A;1.234", "could be")])
def test_a_doubtful_cell_far_down_still_stops_the_reading(read, row, words):
    with pytest.raises(UsageError, match=f"line 102.*{words}"):
        read("ts;symbol;price\n" + "1772000000;A;1\n" * 100 + row + "\n", "forecast", by_polars=True)


def test_a_long_last_row_does_not_hide_a_short_one(read):
    for count in range(100, 120):  # Wherever the blocks end.
        text = "ts,symbol,price,size\n" + "1772000000,A,1,1\n" * count + "1772000001,A,1\n1772000002,A,1,1,\n"
        assert [one.reason for one in read(text, "forecast", by_polars=True)[2]] == ["malformed"]
