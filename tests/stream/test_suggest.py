import pytest

from state.errors import UsageError
from stream.cli.check import check_input

FORECAST, RECOMMEND = 'kind = "forecast"\nhorizon = 1', 'kind = "recommend"'
TRADE = '{"e":"trade","E":1772461800200,"s":"ETHUSDT","t":5,"p":"2000.5","q":"1","T":1772461800100}\n'


@pytest.mark.parametrize(
    ("settings", "content", "advice"),
    [
        (FORECAST, TRADE + '{"result":null,"id":1}', 'input.preset = "binance"'),
        (
            FORECAST,
            '{"at":{"time":1772461800},"ticker":"A","last":2}',
            '{ ts = "at.time", symbol = "ticker", price = "last" }',
        ),
        (RECOMMEND, "Date;Customer ID;SKU\n2026-03-02;7;x\n", '{ ts = "Date", user = "Customer ID", item = "SKU" }'),
    ],
)
def test_check_suggests_a_line_that_then_works(tmp_path, capsys, settings, content, advice):
    config, file = tmp_path / "c.toml", tmp_path / "input"
    config.write_text(f"[pipelines.p]\n{settings}\n")
    file.write_text(content)
    with pytest.raises(UsageError):
        check_input(config, file, None, 100)
    line = capsys.readouterr().out.splitlines()[-1].partition("are right: ")[2]
    assert advice in line
    config.write_text(config.read_text() + line)
    check_input(config, file, None, 100)
    shown = capsys.readouterr().out
    assert "1 events understood, 0 rejected" in shown
    assert ("skipped 1 as control" in shown) == ("binance" in advice)


def test_with_no_guess_it_lists_the_fields_that_it_saw(tmp_path, capsys):
    (tmp_path / "c.toml").write_text(f"[pipelines.p]\n{FORECAST}\n")
    (tmp_path / "input").write_text('{"wann": 1, "was": {"name": "A"}}')
    with pytest.raises(UsageError):
        check_input(tmp_path / "c.toml", tmp_path / "input", None, 100)
    assert "It has: wann, was.name" in capsys.readouterr().out
