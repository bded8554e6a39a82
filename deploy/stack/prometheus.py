"""Prometheus, scraping driftline."""

import json
from pathlib import Path
from typing import Any

from deploy.stack import install
from deploy.stack.server import Server

RULES = Path(__file__).resolve().parents[1] / "prometheus" / "alerts.yml"


class Prometheus(Server):
    """`settings` are top-level sections of prometheus.yml. It scrapes nothing until given `scraping(ADDRESS)`."""

    ready_line = ("Server is ready to receive web requests",)

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    @staticmethod
    def scraping(*addresses: str) -> dict[str, Any]:
        """Settings that scrape driftline workers at these `host:port` addresses, and load its alert rules."""
        job = {"job_name": "driftline", "static_configs": [{"targets": list(addresses)}]}
        return {"scrape_configs": [job], "rule_files": [str(RULES)]}

    @classmethod
    def require(cls) -> None:
        install.require("prometheus")

    def prepare(self) -> list[str]:
        config = self.folder / "prometheus.yml"
        sections = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, **self.settings}
        config.write_text(json.dumps(sections, indent=2))  # JSON is valid YAML.
        return [
            "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={self.folder / 'data'}",
            f"--web.listen-address={self.address}",
        ]
