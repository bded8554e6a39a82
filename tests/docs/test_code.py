"""Every config loads, and every Python block runs."""

import doctest
import re
import sys
import tomllib
from pathlib import Path
from types import ModuleType

import numpy as np
import polars
import pytest
import tomli_w
from river import linear_model

from stream.cli.main import app
from stream.config import _File, parse_config
from stream.replay import replay_frame
from tests.docs.manual import EXAMPLES, PAGES, Block, blocks
from tests.docs.stand_ins import FORECAST, events, write_events

CONFIGS = blocks("toml") + [
    Block(f"examples/{path.name}", "toml", path.read_text()) for path in EXAMPLES if path.suffix == ".toml"
]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _users_module(monkeypatch):
    module = ModuleType("my.module")
    module.make = lambda depth: linear_model.LinearRegression()
    monkeypatch.setitem(sys.modules, "my", ModuleType("my"))
    monkeypatch.setitem(sys.modules, "my.module", module)


@pytest.mark.usefixtures("_users_module")
@pytest.mark.parametrize("block", CONFIGS, ids=str)
def test_a_config_loads_and_its_pipelines_replay(block, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", block.text):
        monkeypatch.setenv(name, "redis://stand-in" if "URL" in name else "stand-in")
    document = tomllib.loads(block.text)
    if not set(document) <= set(_File.__struct_fields__):  # Some lines of a pipeline's table.
        assert parse_config({"pipelines": {"btc": FORECAST | document}}).pipeline().definition.given.keys() > {
            "horizon"
        }
        return
    assert parse_config({"pipelines": {"btc": FORECAST}} | document).pipelines
    for name, section in document.get("pipelines", {}).items():
        result = replay_frame(document | {"pipelines": {name: section}}, polars.DataFrame(events(section, 100)))
        assert len(result.predictions) >= 100
        assert len(result.rejected) == 0


@pytest.mark.parametrize("path", [path for path in EXAMPLES if path.suffix != ".toml"], ids=lambda path: path.name)
def test_example_events_are_read_by_the_config_of_that_name(path):
    app(["replay", str(path.with_suffix(".toml")), str(path), "--out", "out"], standalone_mode=False)
    assert Path("out/predictions.jsonl").read_text()
    assert not Path("out/rejected.jsonl").read_text()


@pytest.mark.parametrize("block", [block for block in blocks("python") if "KafkaConsumer" not in block.text], ids=str)
def test_a_python_block_runs(block):
    ticks = events(FORECAST, 100)
    Path("config.toml").write_text(tomli_w.dumps({"pipelines": {"btc": FORECAST}}))
    write_events("ticks.parquet", ticks)
    ts, symbols, bid, ask = (np.array([tick[name] for tick in ticks]) for name in ("ts", "symbol", "bid", "ask"))
    given = {"ts_us": ts * 1000, "now_us": int(ts[-1]) * 1000, "symbols": symbols.tolist(), "bid": bid, "ask": ask}
    given |= {"price": (bid + ask) / 2, "spread": ask / bid - 1, "forecast": np.sin(ts) * 1e-3}
    exec(compile(block.text, block.page, "exec"), given)


@pytest.mark.parametrize("page", sorted({block.page for block in blocks("pycon")}))
def test_a_python_session_prints_what_the_page_shows(page):
    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(PAGES[page], {}, page, page, 0))
    assert result.attempted
    assert not result.failed
