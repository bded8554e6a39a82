"""A folder in which the manual's commands run, with every config turned to the test's own servers."""

import subprocess
import sys
import tomllib
import uuid
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import tomli_w
from typer.testing import CliRunner

from deploy.stack.server import free_port
from stream.cli.main import app
from tests.docs.manual import ROOT
from tests.docs.stand_ins import FORECAST, events, write_events
from tests.servers.harness import wait_for


def driftline(*words):
    """Run a command in this process, and return what it printed."""
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def read_config(name):
    """The config that a command names: the repository's, one that an earlier command wrote, or a stand-in."""
    for path in (ROOT / name, Path(name)):
        if path.is_file():
            return tomllib.loads(path.read_text())
    return {"pipelines": {"btc": FORECAST}}


class Service:
    """A config's pipelines on the given servers, under names and topics that no other test uses."""

    def __init__(self, folder, pipelines, kafka, redis_server):
        self.folder, self.port, self.suffix = folder, free_port(), f"-{uuid.uuid4().hex[:8]}"
        self.pipelines, self.config = {}, folder / "config.toml"
        for name, section in pipelines.items():
            topics = {key: section[key] + self.suffix for key in section if key.endswith(("topic", "group"))}
            self.pipelines[name + self.suffix] = section | topics
        connections = {"kafka": {"bootstrap": kafka.bootstrap}, "redis": {"url": redis_server.url}}
        self.config.write_text(
            tomli_w.dumps(connections | {"metrics": {"port": self.port}, "pipelines": self.pipelines})
        )

    def learn(self):
        """Leave state and outputs behind, of history and then of live events."""
        self._feed(slice(0, 150))
        with self.running("run", self.config):
            self._feed(slice(150, None))
            total = sum(len(events(section)) for section in self.pipelines.values())
            wait_for(lambda: self._accepted() >= total, "every event")
        return self

    @contextmanager
    def running(self, *words):
        """`run` takes over signals, logging and the garbage collector, so it gets a process of its own."""
        log = self.folder / "log"
        with (
            log.open("w") as output,
            subprocess.Popen([sys.executable, "-m", "stream", *words], stderr=output) as process,
        ):
            try:
                wait_for(lambda: process.poll() is not None or self.page("/readyz"), "readiness")
                assert process.poll() is None, log.read_text()
                yield
                process.terminate()
                assert process.wait(30) == 0, log.read_text()
            finally:
                process.kill()

    def page(self, path):
        """Empty unless the service answers with success."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=5)
        with suppress(OSError), closing(connection):
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else ""
        return ""

    def _accepted(self):
        lines = self.page("/metrics").splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("driftline_events_total"))

    def _feed(self, part):
        for name, section in self.pipelines.items():
            file = write_events(self.folder / "events.jsonl", events(section)[part])
            driftline("feed", self.config, file, "--pipeline", name, "--partitions", 1)
