import base64
import json
import re
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.signal import lfilter

from stream.cli.main import main
from stream.demo import SimulatedMarket, SimulatedShop
from stream.report.evidence import Trace, mean_with_error

HOSTILE = "<script>alert($1$)</script>\x01"
START_S = 1_767_623_400
random = np.random.default_rng(0)


def table(signal):
    x = random.normal(size=3000)
    return [{"ts": START_S + n, "x": one, "y": signal * one + random.normal()} for n, one in enumerate(x)]


def universe():
    prices = 100 * np.exp(np.cumsum(0.01 * (random.normal(size=(300, 1)) + random.normal(size=(300, 4))), axis=0))
    pairs = (
        (day, pair) for day, line in enumerate(prices) for pair in zip([HOSTILE, "B", "C", "D"], line, strict=True)
    )
    return [{"ts": START_S + 86_400 * day, "symbol": symbol, "price": price} for day, (symbol, price) in pairs]


SUPERVISED = 'kind = "supervised"\ntask = "regression"\nlabel = "y"\nfeatures = ["x"]\nmodels = ["ridge", "mean"]'
CASES = {
    "forecast": ('kind = "forecast"\nhorizon = 5', lambda: SimulatedMarket(symbols=(HOSTILE, "B"), steps=4000).lines()),
    "risk": ('kind = "risk"\nbar = "1d"', universe),
    "recommend": ('kind = "recommend"', lambda: SimulatedShop(events=4000).lines()),
    "supervised": (SUPERVISED, lambda: table(1)),
}


@pytest.fixture
def report(tmp_path, monkeypatch, capfd):
    def run(settings, events, *options, status=0):
        (tmp_path / "c.toml").write_text(f"[pipelines.p]\n{settings}")
        lines = [one if isinstance(one, bytes) else json.dumps(one).encode() for one in events]
        (tmp_path / "<b>.jsonl").write_bytes(b"\n".join(lines))
        monkeypatch.chdir(tmp_path)
        line = ["driftline", "replay", "c.toml", "<b>.jsonl", "--out", "out", "--report", "r.html", *options]
        monkeypatch.setattr(sys, "argv", line)
        with pytest.raises(SystemExit) as ended:
            main()
        errors = capfd.readouterr().err
        assert ended.value.code == status, errors
        return errors if status else (tmp_path / "r.html").read_text()

    return run


def tags(html):
    found, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: found.add(tag)
    parser.feed(html)
    return found


@pytest.mark.parametrize("kind", CASES)
def test_each_kind_has_a_report_that_is_whole_offline_and_keeps_text_as_text(report, kind):
    settings, events = CASES[kind]
    html = report(settings, events())
    assert not tags(html) & {"script", "b", "link"}
    assert "http" not in re.sub(r'http-equiv|src="[^"]*"', "", html)
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', html)
    assert pictures
    for picture in pictures:
        assert not any("script" in node.tag for node in ElementTree.fromstring(base64.b64decode(picture)).iter())
    assert kind == "risk" or '<header class="better">' in html


@pytest.mark.parametrize("kind", CASES)
@pytest.mark.parametrize("count", [0, 3])
def test_next_to_no_events_give_no_verdict(report, kind, count):
    settings, events = CASES[kind]
    assert '<header class="unclear">' in report(settings, events()[:count])


def test_a_holdout_is_judged_alone(report):
    events = table(1)[:2000] + table(0)[2000:]
    assert '<header class="better">' in report(SUPERVISED, events)
    html = report(SUPERVISED, events, "--holdout", str(START_S + 2000))
    assert '<header class="worse">' in html
    assert "1,000 labels after the holdout" in html


def test_wrong_options_are_refused_before_the_run(report):
    assert "give a date" in report(SUPERVISED, table(0), "--holdout", "2026", status=2)
    assert "are for markets" in report(SUPERVISED, table(0), "--fee-bps", "1", status=2)
    assert "an input" in report(SUPERVISED, table(0), "--report", "<b>.jsonl", status=2)


def test_a_trace_is_bounded_and_ignores_batches():
    values, whole, parts = random.normal(size=(5000, 1)), Trace(1, 64), Trace(1, 64)
    whole.add(np.arange(5000), values)
    for span in np.array_split(np.arange(5000), 37):
        parts.add(span, values[span])
    assert parts.counts.tolist() == whole.counts.tolist() == [128] * 39 + [8]
    assert parts.ts_us.tolist() == whole.ts_us.tolist()
    np.testing.assert_allclose(parts.sums, whole.sums)


def test_the_interval_holds_under_autocorrelation():
    noise = lfilter([1], [1, -0.9], np.random.default_rng(1).normal(size=(400, 10_000)))
    covered = [abs(mean) < 1.96 * error for mean, error in (mean_with_error(one, np.ones(10_000)) for one in noise)]
    assert 0.91 < np.mean(covered) < 0.98
