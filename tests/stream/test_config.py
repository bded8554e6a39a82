import pytest

from state.errors import UsageError
from stream.config import load_config, parse_config
from stream.settings import SettingsChangedError


def pipeline(**settings):
    return parse_config({"pipelines": {"p": {"kind": "forecast", "topic": "t", "horizon": 10} | settings}}).pipeline()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"horizn": 1}, "Did you mean 'horizon'"),
        ({"topik": "t"}, "Did you mean 'topic'"),
        ({"kind": "forcast"}, "Did you mean 'forecast'"),
        ({"input": {"timezone": "UTC"}}, "Did you mean 'time_zone'"),
        ({"input": {"time_zone": "Mars"}}, "no time zone 'Mars'"),
        ({"input": {"time_format": "%H:%M"}}, "needs a year"),
        ({"topic": "p.drift"}, "feed on itself"),
        ({"topic": "${DRIFTLINE_UNSET}"}, "DRIFTLINE_UNSET"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(UsageError, match=message):
        pipeline(**settings)


def test_environment_variables(monkeypatch):
    monkeypatch.setenv("FEED", "btc")
    assert pipeline(topic="${FEED}.ticks").topic == "btc.ticks"


def test_bad_toml_is_named(tmp_path):
    (tmp_path / "c.toml").write_text("[pipelines")
    with pytest.raises(UsageError, match="not valid TOML"):
        load_config(tmp_path / "c.toml")


def test_state_takes_a_spelled_out_default_but_no_change():
    stored = pipeline().definition
    assert stored.continued_as(pipeline(coverage=0.9).definition) == stored
    with pytest.raises(SettingsChangedError, match="`horizon` is 5"):
        stored.continued_as(pipeline(horizon=5).definition)
