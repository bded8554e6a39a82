"""Runs `driftline run` as a user would, against real servers, and compares its feed with the engine's over a list."""

import json
import signal
import subprocess
import sys
import time
import urllib.request
import uuid
from collections import defaultdict
from contextlib import closing

import numpy as np
import tomli_w
from prometheus_client.parser import text_string_to_metric_families

from deploy.stack.server import free_port
from stream.config import load_config
from stream.kafka import tools
from stream.kafka.client import connect
from stream.records import Records
from stream.service.commit import as_messages
from stream.task import Task

DRIFTLINE = [sys.executable, "-m", "stream"]


def quotes(count, symbols=8, seed=0, first=0, volatility=1e-4):
    """Simulated quotes as JSON records. `volatility` may vary by event."""
    random = np.random.default_rng([seed, first])
    owners, steps = random.integers(symbols, size=count), random.standard_normal(count) * volatility
    prices, sizes, records = [100.0] * symbols, random.integers(1, 50, (count, 2)).tolist(), []
    for n, (symbol, step) in enumerate(zip(owners.tolist(), steps.tolist(), strict=True)):
        prices[symbol] *= 1 + step
        event = {"ts": 1_700_000_000_000 + 10 * (first + n), "symbol": f"S{symbol}", "id": first + n}
        event |= {"bid": prices[symbol] - 0.005, "ask": prices[symbol] + 0.005}
        records.append(json.dumps(event | {"bid_size": sizes[n][0], "ask_size": sizes[n][1]}).encode())
    return records


def wait_for(condition, what, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def by_key(keys, values):
    """Each key's outputs in order, less the one field in which a replay may differ."""
    grouped = defaultdict(list)
    for key, value in zip(keys, values, strict=True):
        grouped[key].append(value.replace(b'"catch_up":true', b'"catch_up":false'))
    return dict(grouped)


class Service:
    def __init__(self, config_path, port, arguments):
        self.port, self._log = port, config_path.with_suffix(".log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*DRIFTLINE, "run", config_path, *arguments], stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def samples(self, name, **labels):
        assert self.process.poll() is None, self.log
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/metrics", timeout=5) as page:
                families = list(text_string_to_metric_families(page.read().decode()))
        except OSError:
            return []
        every = (sample for family in families for sample in family.samples)
        return [one for one in every if name in (None, one.name) and labels.items() <= one.labels.items()]

    def total(self, name, **labels):
        return sum(sample.value for sample in self.samples(f"driftline_{name}", **labels))

    def wait_until(self, name, at_least, **labels):
        try:
            wait_for(lambda: self.total(name, **labels) >= at_least, f"{name} to reach {at_least}")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log}") from None
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


class Deployment:
    """A pipeline with topics of its own. `document` is its config, which each start reads anew."""

    def __init__(self, folder, kafka_settings, redis_settings, partitions=4, **pipeline):
        self.folder, self.partitions, self.name = folder, partitions, f"p{uuid.uuid4().hex[:8]}"
        self.settings = {"topic": f"{self.name}.in"} | (pipeline or {"kind": "forecast", "horizon": 5})
        self.document = {
            "kafka": {"session_timeout_s": 6} | kafka_settings,
            "redis": {"checkpoint_every_s": 0.5} | redis_settings,
            "pipelines": {self.name: self.settings},
        }
        self.client = connect(self.config.kafka)
        self.sent, self.services = [], []

    def write_config(self, port=0):
        path = self.folder / f"{self.name}-{port}.toml"
        path.write_text(tomli_w.dumps(self.document | {"metrics": {"port": port}}))
        return path

    @property
    def config(self):
        return load_config(self.write_config())

    @property
    def pipeline(self):
        return self.config.pipeline(self.name)

    def start(self, *arguments):
        port = free_port()
        self.services.append(Service(self.write_config(port), port, arguments))
        return self.services[-1]

    def command(self, *words, arguments=(), **options):
        line = [*DRIFTLINE, *words, self.write_config(), *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, timeout=120, **options)

    def send(self, values):
        self.sent += values
        sum(tools.feed(self.client, self.pipeline, [Records.of(values)], self.partitions))

    def read(self, stream="predictions"):
        """Keys and values, as a consumer of committed records sees them."""
        topic, keys, values = self.pipeline.output_topic(stream), [], []
        if self.client.describe(topic):
            with closing(tools.tail(self.client, topic, from_start=True, follow=False)) as batches:
                for records in batches:
                    keys += records.keys
                    values += records.values
        return keys, values

    def expected(self):
        outputs = Task(self.pipeline.definition).process(Records.of(self.sent))
        return {batch.topic: by_key(batch.keys, batch.values) for batch in as_messages(self.pipeline, outputs)}

    def assert_feed_equals_replay(self):
        expected, topic = self.expected(), self.pipeline.output_topic
        count = sum(map(len, expected[topic("predictions")].values()))
        try:
            wait_for(lambda: len(self.read()[0]) >= count, f"{count} predictions")
        except AssertionError as error:
            raise AssertionError("\n".join([str(error), *(service.log for service in self.services)])) from None
        for stream in ("predictions", "drift"):
            same = by_key(*self.read(stream)) == expected.get(topic(stream), {})
            assert same, f"the {stream} differ from a replay's"

    def close(self):
        for service in self.services:
            service.kill()
        self.client.close()
