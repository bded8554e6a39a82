import gzip

import pytest

from state.errors import UsageError
from stream.decoding.settings import InputSettings
from stream.decoding.ticks import TickDecoder
from stream.files import lines, read_records
from stream.records import MAX_RECORD_BYTES, Outputs
from stream.settings import Definition

CLEAN = "ts,symbol,price,id\n2026-03-02,NA,1182.25,007\n2026-03-03,Zürich,2.125,\n"
ROWS = [(1772409600000000, "NA", 1182.25, "007"), (1772496000000000, "Zürich", 2.125, None)]


@pytest.fixture
def read(tmp_path):
    def read(content, name="ticks.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        settings, outputs, rows = InputSettings(**options), Outputs(), []
        for records in read_records([tmp_path / name], Definition.of("forecast", {"horizon": 1, "input": options})):
            ticks = TickDecoder(settings).decode(records, outputs)
            rows += zip(ticks.ts_us.tolist(), ticks.symbol, ticks.price.tolist(), ticks.event_id, strict=True)
        return rows, [(each.offset, each.reason) for each in outputs.rejected]

    return read


@pytest.mark.parametrize("block_bytes", [1, 7, 1 << 19])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "Prices, March\n\n" + CLEAN.replace("ts,symbol", "TS , Symbol") + ",,,\n",
        CLEAN.replace("1182.25", '"$1,182.25"'),
        'ts,symbol,price,id,note\n2026-03-02,NA,1182.25,007,"a\n""b"" 5%"\n2026/3/3,Zürich,+2.125,,\\\n',
    ],
)
def test_other_ways_to_save_give_the_same_ticks(read, monkeypatch, content, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    assert read(content) == (ROWS, [])


def test_gzip_whole_and_cut_short(read):
    assert read(gzip.compress(CLEAN.encode()), "ticks.csv.gz") == (ROWS, [])
    with pytest.raises(UsageError, match="can't read"):
        read(gzip.compress(CLEAN.encode())[:-9], "ticks.csv.gz")


def test_bad_rows_are_rejected_at_their_line(read):
    rows, rejected = read(CLEAN.replace("id\n", 'id\n\n1,A,1,5,x\n2,A\n3,"A,1,\n'))
    assert (rows, rejected) == (ROWS, [(3, "malformed"), (4, "malformed"), (5, "malformed")])


def test_json_lines_skip_blanks_and_survive_a_huge_line(read):
    good = b'{"ts":1,"symbol":"A","price":2}\n'
    rows, rejected = read(good + b"\n" + b"x" * 4 * MAX_RECORD_BYTES + b"\n" + good, "ticks.jsonl")
    assert (len(rows), rejected) == (2, [(3, "too_large")])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("ts;symbol;price\n1;A;1.234\n", "line 2.*decimal_mark"),
        ("ts,symbol,price\n20260302,A,1\n", "time_format"),
        ("ts,symbol,price\n46083.5,A,1\n", "day count"),
        ("ts,symbol,price\n1.77246E+12,A,1\n", "last digits"),
        ("ts,symbol,price,Price\n", "more than one column"),
        ("Date,Close\n", "names ts and symbol"),
        (CLEAN.encode("utf-16"), "UTF-16"),
    ],
)
def test_doubt_gets_a_message(read, content, cause):
    with pytest.raises(UsageError, match=cause):
        read(content)


def test_a_declared_decimal_mark_settles_doubt(read):
    assert read("ts;symbol;price\n1;A;1.234\n", decimal_mark=",")[0][0][2] == 1234
