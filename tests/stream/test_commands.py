"""`init`, `--help`, `check` with no server, and wrong calls."""

import re
import shlex
import sys

import pytest
import typer

from deploy.stack.server import free_port
from stream.cli.main import app, main
from stream.config import load_config
from stream.pipelines import KINDS


@pytest.fixture
def driftline(tmp_path, monkeypatch, capfd):
    """An error that would end in a traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["driftline", *shlex.split(line)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capfd.readouterr())

    return call


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_config_reads_its_own_sample_and_its_optional_settings_are_valid(driftline, tmp_path, kind):
    config = tmp_path / "config.toml"
    assert driftline(f"init {kind}")[0] == 0
    text = config.read_text()
    assert driftline(f"init {kind} -") == (0, text)
    events = re.findall(r"^#   (\{.*)", text, re.MULTILINE)
    (tmp_path / "events.jsonl").write_text("\n".join(events))
    assert f"{len(events)} events understood, 0 rejected" in driftline("check config.toml events.jsonl")[1]
    plain = load_config(config).pipeline().definition
    config.write_text(re.sub(r"^#(?=\w)", "", text, flags=re.MULTILINE))
    assert plain.kind == kind
    assert load_config(config).pipeline().definition.given != plain.given


def test_init_never_overwrites(driftline, tmp_path):
    (tmp_path / "config.toml").write_text("mine")
    (tmp_path / "link.toml").symlink_to("elsewhere")
    for line in ("init risk", "init risk link.toml"):
        status, shown = driftline(line)
        assert (status, "exists" in shown) == (2, True)
    assert (tmp_path / "config.toml").read_text() == "mine"
    assert not (tmp_path / "elsewhere").exists()


def commands(command, words=""):
    yield words
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{words} {name}")


@pytest.mark.parametrize("words", list(commands(typer.main.get_command(app))))
def test_help_has_an_example(driftline, words):
    status, shown = driftline(f"{words} --help")
    assert status == 0
    assert re.search(rf"Examples?: driftline{words} ", " ".join(shown.split()))


def test_check_with_no_server_says_that_the_config_is_valid_and_the_servers_are_away(driftline, tmp_path):
    port = free_port()
    (tmp_path / "c.toml").write_text(re.sub(r":(9092|6379)", f":{port}", driftline("init forecast -")[1]))
    status, shown = driftline("check c.toml")
    assert status == 1
    for words in ("c.toml is valid.", f"can't connect to Kafka at 127.0.0.1:{port}", "can't use Redis", "2 problem"):
        assert words in shown


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("init forcast", "forecast"),
        ("init risk missing/c.toml", "can't write"),
        ("check missing.toml", "can't read"),
        ("check binary", "not valid TOML"),
        ("check c.toml missing.csv", "missing.csv"),
        ("check c.toml binary", "binary"),
        ("check c.toml binary --pipeline price", "prices"),
        ("replay c.toml .", "driftline: "),
        ("state list c.toml --state missing", "missing"),
    ],
)
def test_a_wrong_call_names_its_cause(driftline, tmp_path, line, cause):
    driftline("init forecast c.toml")
    (tmp_path / "binary").write_bytes(bytes(range(255, -1, -1)))
    status, shown = driftline(line)
    assert status != 0
    assert cause in shown
