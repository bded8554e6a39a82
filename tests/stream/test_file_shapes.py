import bz2
import gzip
import io
import json
import lzma
import random
import zipfile

import polars
import pytest
import zstandard

from state.errors import UsageError
from stream.files import lines, read_records, spill
from stream.files.marks import AS_LEARNED
from stream.pipelines import pipeline_class
from stream.records import Outputs
from stream.replay import parquet
from stream.settings import Definition

START = 1772409600
DAY = 86400
CLEAN = b"ts,symbol,price\n2026-03-02,A,1.5\n2026-03-02,B,7\n2026-03-03,A,2.5\n"
TICKS = [(0, "A", 1.5), (0, "B", 7), (DAY, "A", 2.5)]
KINDS = {
    "forecast": {"horizon": 1},
    "recommend": {},
    "supervised": {"features": ["x"], "label": "y", "task": "regression"},
}


@pytest.fixture
def understand(tmp_path):
    def understand(files, kind="forecast", **options):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        definition = Definition.of(kind, KINDS[kind] | {"input": options})
        pipeline, outputs = pipeline_class(kind)(definition.settings()), Outputs()
        batches = read_records([tmp_path / name for name in files], definition)
        events = [event for records in batches for event in pipeline.understand(records, outputs)]
        return events, [(one.source.rpartition("/")[2], one.offset) for one in outputs.rejected]

    return understand


@pytest.fixture
def ticks(understand):
    def ticks(files, **options):
        events, rejected = understand(files, **options)
        assert not rejected
        return [(event["ts_us"] // 10**6 - START, event["symbol"], event["price"]) for event in events]

    return ticks


def zipped(content, names=("inner.csv",)):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return buffer.getvalue()


def as_parquet(content):
    polars.read_csv(content, try_parse_dates=True).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def as_csv(rows):
    return "ts,symbol,price\n" + "".join(f"{START + time},{symbol},{price}\n" for time, symbol, price in rows)


def two_zstd_frames(content):
    return zstandard.compress(content[:20]) + zstandard.compress(content[20:])


@pytest.mark.parametrize("content", [CLEAN, as_parquet(CLEAN)], ids=["csv", "parquet"])
@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, two_zstd_frames, zipped])
def test_compressed_files_whole_and_cut_short(ticks, content, pack):
    assert ticks({"t": content}) == ticks({"t": pack(content)}) == TICKS
    with pytest.raises(UsageError, match="can't read"):
        ticks({"t": pack(content)[:-9]})


@pytest.mark.parametrize("delimiter", [",", "\t", "::"])
def test_columns_serve_only_where_there_is_no_header(ticks, delimiter):
    table, columns = CLEAN.decode().replace(",", delimiter), ["ts", "symbol", "price"]
    assert ticks({"t": table.partition("\n")[2]}, columns=columns) == TICKS
    assert ticks({"t": table}, columns=["price", "ts", "symbol"]) == TICKS


@pytest.mark.parametrize("save", [bytes, as_parquet])
def test_a_column_for_each_symbol(ticks, save):
    wide = b"Date,A,B\n2026-03-02,1.5,7\n2026-03-03,2.5,\n"
    assert ticks({"t": save(wide)}) == TICKS
    assert ticks({"t": save(wide.lower())}, wide=True) == [(time, name.lower(), price) for time, name, price in TICKS]


def test_yfinance_header_rows(ticks):
    table = "Price,Close,Close,Volume,Volume\nTicker,A,B,A,B\nDate,,,,\n2026-03-02,1.5,7,10,20\n2026-03-03,2.5,,10,\n"
    assert [tick[1:] for tick in ticks({"t.csv": table}, preset="yahoo")] == [tick[1:] for tick in TICKS]


def test_a_file_for_each_symbol(ticks):
    files = {
        "A.csv": "ts,price\n2026-03-03,2.5\n2026-03-02,1.5\n",
        "B-trades-2026-03.zip": zipped("ts,price\n2026-03-02,7"),
    }
    assert ticks(files) == TICKS
    assert {tick[1] for tick in ticks(files, symbol="5%")} == {"5%"}


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("ts,Ticker,price\n1,A,1\n", {}, "'Ticker' holds the symbols"),
        ("DATE,OPEN,CLOSE\n2026-03-02,1,2\n", {}, "input.wide"),
        ("when,what,cost\n1,A,1\n", {"columns": ["ts", "symbol", "price"]}, "the header is when"),
        ("Date,A,A\n2026-03-02,1,2\n", {}, "more than one column"),
        (zipped(CLEAN, ["a", "b"]), {}, "2 files"),
        (as_parquet(CLEAN)[:-9], {}, "as Parquet"),
    ],
)
def test_doubt_gets_a_message(ticks, content, options, cause):
    with pytest.raises(UsageError, match=cause):
        ticks({"t": content}, **options)


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(spill, "RUN_BYTES", 20_000)
    monkeypatch.setattr(spill, "PAGE_BYTES", 3000)


@pytest.mark.usefixtures("small_memory")
@pytest.mark.parametrize("seed", range(5))
def test_any_files_give_a_stable_sort(ticks, seed):
    draw = random.Random(seed)
    tables = [[(draw.randrange(90), name, 1 + row) for row in range(draw.randrange(300, 900))] for name in "ABCD"]
    tables[1].sort()
    tables[2].sort(reverse=True)
    for chosen in (tables, tables[:1], tables[2:3]):
        expected = sorted((row for table in chosen for row in table), key=lambda row: row[0])
        assert ticks({f"{place}.csv": as_csv(table) for place, table in enumerate(chosen)}) == expected


@pytest.mark.usefixtures("small_memory")
def test_disorder_far_into_a_file_is_found(ticks):
    rows = [(time, name, 1) for name in "AB" for time in range(2000)]
    assert ticks({"t.csv": as_csv(rows)}) == sorted(rows)


@pytest.mark.usefixtures("small_memory")
def test_a_few_stray_rows_keep_their_place(ticks):
    rows = [(2 * step, "A", 1) for step in range(1000)]
    rows[100], rows[700] = (900 * DAY, "A", 2), (-DAY, "A", 3)
    assert ticks({"a.csv": as_csv(rows)}) == rows
    assert ticks({"a.csv": as_csv(rows)}, order="time") == sorted(rows)
    other = [(2 * step + 1, "B", 1) for step in range(1000)]
    merged = ticks({"a.csv": as_csv(rows), "b.csv": as_csv(other)})
    assert [row for row in merged if row[1] == "A"] == rows
    assert [row for row in merged if row[2] == 1] == sorted(row for row in rows + other if row[2] == 1)


def test_the_order_that_a_service_learned_in_is_kept(ticks):
    rows = TICKS[::-1]
    events = "".join(json.dumps({"ts": START + t, "symbol": s, "price": p}) + "\n" for t, s, p in rows).encode()
    assert ticks({"t": AS_LEARNED + events}) == ticks({"t": events}, order="file") == rows != ticks({"t": events})


def test_a_table_without_times_keeps_its_order(understand):
    one, other = "x,y\n3,1\n1,2\n", "x,y\n2,3\n"
    assert understand({"b": one, "a": other}, "supervised") == understand({"c": one + "2,3\n"}, "supervised")


def test_a_sorted_row_is_rejected_at_its_own_line(understand):
    files = {
        "a": as_csv([(3, "A", 1), (2, "A", "x"), (1, "A", 1), (0, "A", 1)]),
        "b": as_csv([(1, "B", 1), (2, "B", "x")]),
    }
    assert sorted(understand(files)[1]) == [("a", 3), ("b", 3)]


def test_a_preset_finds_titles_in_any_case_and_files_without_any(understand):
    titled = understand(
        {"t": "USER ID;Movie_Id;Rating;Timestamp\n7;031;3,5;1500000000\n"}, "recommend", preset="movielens"
    )
    assert titled == understand({"t": "7::031::3.5::1500000000\n"}, "recommend", preset="movielens")
    assert (len(titled[0]), titled[1]) == (1, [])


@pytest.mark.parametrize("rows", [[], [{"a": None, "b": {}}, {"a": 1, "b": {"c": [1]}}, {"a": 1.5, "d": "007"}]])
def test_parquet_output_finds_columns_that_come_late(monkeypatch, rows):
    monkeypatch.setattr(parquet, "_PART_BYTES", 1)
    parquet.write_parquet(io.BytesIO("".join(json.dumps(row) + "\n" for row in rows).encode()), out := io.BytesIO())
    expected = [(None, {"c": None}, None), (1, {"c": [1]}, None), (1.5, None, "007")]
    assert polars.read_parquet(out.getvalue()).rows() == expected[: len(rows)]


@pytest.mark.parametrize("cell", ["(3.25)", "3.25-", "-$3.25", "($3.25)", "\u2212\uff13\uff0e\uff12\uff15"])
def test_negatives_as_accountants_write_them(understand, cell):
    [row], _ = understand({"t": f"x,y\n{cell},1\n"}, "supervised")
    assert row["features"] == {"x": -3.25}
