import json
import re
import subprocess
from pathlib import Path
from urllib.request import urlopen

import pytest

from deploy.stack import HOST, Prometheus, free_port
from deploy.stack.prometheus import RULES

ROOT = Path(__file__).parents[2]
RULE_TESTS = sorted(RULES.parent.glob("*_test.yml"))
ALERTS = re.findall(r"- alert: (\w+)", RULES.read_text())


@pytest.mark.parametrize(
    "arguments", [("check", "rules", RULES), ("test", "rules", *RULE_TESTS)], ids=["check", "test"]
)
def test_promtool_passes_the_rules(require_server, arguments):
    require_server(Prometheus)
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_links_to_its_own_runbook_entry():
    assert re.findall(r"^## (Driftline\w+)$", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE) == ALERTS
    links = re.findall(r"runbook: (\S+)", RULES.read_text())
    assert links == [f"docs/runbook.md#{name.lower()}" for name in ALERTS]


def test_each_alert_fires_in_a_unit_test():
    assert set(re.findall(r'alertname="(\w+)"', "".join(path.read_text() for path in RULE_TESTS))) == set(ALERTS)


def test_the_local_prometheus_loads_the_rules(require_server, tmp_path):
    port = free_port()
    with (
        require_server(Prometheus)(tmp_path, port, Prometheus.scraping(f"{HOST}:{port}")) as server,
        urlopen(f"{server.url}/api/v1/rules?type=alert") as answer,
    ):
        assert [rule["name"] for group in json.load(answer)["data"]["groups"] for rule in group["rules"]] == ALERTS


@pytest.mark.parametrize("name", ["service", "models"])
def test_each_panel_has_its_own_id_and_reads_the_one_data_source(name):
    panels = json.loads((ROOT / "deploy" / "grafana" / f"{name}.json").read_text())["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    assert {panel["datasource"]["uid"] for panel in panels if panel["type"] != "row"} == {"prometheus"}
