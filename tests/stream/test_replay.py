import io
import json
import subprocess
import sys
from pathlib import Path

import polars
import pytest

from stream.cli.demo import CONFIG
from stream.cli.main import main
from stream.demo import SimulatedMarket
from stream.replay import replay_frame

LINES = SimulatedMarket(steps=600, change_at=300).lines()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("c.toml").write_text(CONFIG)
    for name, lines in {"all": LINES, "first": LINES[:700], "rest": LINES[700:]}.items():
        Path(f"{name}.jsonl").write_bytes(b"\n".join(lines))


@pytest.fixture
def driftline(monkeypatch, capfd):
    def call(words):
        monkeypatch.setattr(sys, "argv", ["driftline", *words.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capfd.readouterr()

    return call


def test_a_resumed_replay_continues_exactly(driftline):
    status, whole, summary = driftline("replay c.toml all.jsonl")
    assert (status, whole.count("\n")) == (0, len(LINES))
    assert "Accepted 1,800 events" in summary
    assert "".join(driftline(f"replay c.toml {part}.jsonl --state s")[1] for part in ("first", "rest")) == whole


def test_a_failed_resume_keeps_the_state_and_the_earlier_results(driftline):
    assert driftline("replay c.toml all.jsonl --state s --out o")[:2] == (0, "")
    kept = [Path("o/predictions.jsonl"), Path("s/manifest")]
    before = list(map(Path.read_bytes, kept))
    status, _, message = driftline("replay c.toml all.jsonl --state s --out o")
    assert (status, list(map(Path.read_bytes, kept))) == (2, before)
    assert "as late" in message
    assert json.loads(Path("o/summary.json").read_text())["accepted"] == len(LINES)
    assert "would overwrite" in driftline("replay c.toml o/predictions.jsonl --out o")[2]


def test_a_missing_file_is_one_line(driftline):
    assert driftline("replay c.toml no.csv") == (2, "", "driftline: can't read no.csv: there is no such file.\n")


def test_check_shows_events_and_rejections_as_text(driftline):
    Path("t.csv").write_text("ts,symbol,price\n1772461800,A,1\n1772461801,A,2\n1772461802,A,\x1b[2J\n")
    status, shown, _ = driftline("check c.toml t.csv")
    assert status == 0
    assert "2026-03-02 14:30:00" in shown
    assert "1 as bad_price, first at t.csv:4" in shown
    assert "\x1b" not in shown


def test_csv_and_frames_equal_json_lines(driftline):
    printed = driftline("replay c.toml all.jsonl")[1]
    frame = polars.read_ndjson("all.jsonl")
    frame.write_csv("all.csv")
    assert driftline("replay c.toml all.csv")[1] == printed
    dated = frame.with_columns(polars.from_epoch("ts", "ms").dt.replace_time_zone("UTC"))
    expected = polars.read_ndjson(io.StringIO(printed), infer_schema_length=None)
    assert replay_frame("c.toml", dated).predictions.to_dicts() == expected.to_dicts()


def test_pandas_with_a_time_index():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(map(json.loads, LINES))
    dated = frame.assign(ts=pandas.to_datetime(frame["ts"], unit="ms")).set_index("ts")
    expected = replay_frame("c.toml", polars.read_ndjson("all.jsonl")).predictions
    assert replay_frame("c.toml", dated).predictions["forecast"].iloc[-1] == expected["forecast"][-1]


def test_a_pipe_is_answered_at_once_and_may_close():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "stream", "replay", "c.toml", "-"], bufsize=0, **pipes) as process:
        process.stdin.write(LINES[0] + b"\n")
        assert json.loads(process.stdout.readline())["symbol"] == "SIM-A"
        process.stdout.close()
        process.stdin.write(LINES[1] + b"\n")
        assert process.wait(60) == 0
        assert b"pipe" not in process.stderr.read().lower()


def test_the_demo_alarms_and_its_next_steps_work(driftline):
    status, shown, _ = driftline("demo")
    assert status == 0
    assert "simulated market" in shown
    assert "first drift alarm after the change" in shown
    for verb in ("check", "replay"):
        [line] = [line for line in shown.splitlines() if f" {verb} " in line]
        assert driftline(line[line.index(f" {verb} ") :])[0] == 0


def test_parquet_in_and_out_equal_json_lines(driftline):
    expected = polars.read_ndjson(io.StringIO(driftline("replay c.toml all.jsonl")[1]), infer_schema_length=None)
    newest_first = polars.read_ndjson("all.jsonl").sort("ts", descending=True, maintain_order=True)
    newest_first.write_parquet("all.parquet")
    assert driftline("replay c.toml all.parquet --out o --format parquet")[0] == 0
    assert polars.read_parquet("o/predictions.parquet").to_dicts() == expected.to_dicts()
    assert replay_frame("c.toml", newest_first).predictions.to_dicts() == expected.to_dicts()
