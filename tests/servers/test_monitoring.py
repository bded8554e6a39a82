"""A real Prometheus watches two workers run every kind, with the shipped rules on a faster clock."""

import itertools
import json
import math
import random
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event
from urllib.parse import urlencode
from urllib.request import urlopen

from deploy.stack import HOST, Prometheus, Redis
from deploy.stack.prometheus import RULES
from stream.demo import SimulatedShop
from stream.kafka.client import Messages
from stream.kafka.placement import partition_of
from tests.servers.harness import wait_for

DASHBOARDS = Path(__file__).parents[2] / "deploy" / "grafana"
MINUTE_S = 3
SYMBOLS = [f"S{number}" for number in range(8)]
ROWS = {"kind": "supervised", "features": ["x"], "models": ["mean"]}
PIPELINES = {
    "ticks": {"kind": "forecast", "horizon": 1, "models": ["zero"], "features": ["returns"]},
    "daily": {"kind": "forecast", "horizon": 1, "models": ["zero"], "features": ["returns"]},
    "amounts": ROWS | {"task": "regression", "label": "amount"},
    "signs": ROWS | {"task": "classification", "label": "positive"},
    "book": {"kind": "risk", "bar": "1s"},
    "shop": {"kind": "recommend"},
}


def faster(rules):
    """A busy machine can hold up a sound loop for many seconds, so the rule about that keeps its real times."""
    return "\n\n".join(rule if "DriftlineLoopStuck" in rule else on_faster_clock(rule) for rule in rules.split("\n\n"))


def on_faster_clock(rules):
    minutes = {"m": 1, "h": 60, "d": 1440}
    rules = re.sub(r"\b(\d+)([mhd])\b", lambda found: f"{int(found[1]) * minutes[found[2]] * MINUTE_S}s", rules)
    return re.sub(r"\* 60\b", f"* {MINUTE_S}", rules)


def dashboard_queries():
    panels = [panel for path in DASHBOARDS.glob("*.json") for panel in json.loads(path.read_text())["panels"]]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    return [query.replace("$pipeline", ".*").replace("$__rate_interval", "1m") for query in queries]


class Feed:
    """Seeded input for every pipeline. `daily` gets its history at the start, and then nothing."""

    def __init__(self, client, prefix):
        self.stalled_partition, self.garbage, self.shift = None, False, 0
        self._client, self._prefix, self._random = client, prefix, random.Random(0)
        self._prices, self._seconds = dict.fromkeys(SYMBOLS, 100.0), itertools.count(1_700_000_000)
        self._visits = itertools.cycle(SimulatedShop(events=5000).lines())
        for name in PIPELINES:
            client.create(prefix + name, 2)

    @contextmanager
    def flowing(self):
        done = Event()
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(self._flow, done)
            try:
                yield self
            finally:
                done.set()
                sending.result()

    def _flow(self, done):
        with closing(self._client.producer()) as producer:
            self._send(producer, "daily", self._ticks(30), "symbol")
            self._round(producer, 200)
            while not done.wait(0.25):
                self._round(producer, 2)

    def _round(self, producer, size):
        ticks = self._ticks(size)
        open_ticks = [tick for tick in ticks if partition_of(tick["symbol"].encode(), 2) != self.stalled_partition]
        draws = [self._random.gauss() for _ in range(10 * size)]
        rows = [{"x": self._random.random(), "amount": draw + self.shift, "positive": draw > 0} for draw in draws]
        visits = [json.loads(next(self._visits)) | {"rating": self._random.randint(1, 5)} for _ in range(size)]
        self._send(producer, "ticks", open_ticks, "symbol")
        self._send(producer, "book", ticks, "symbol")
        self._send(producer, "amounts", rows, "x")
        self._send(producer, "signs", rows[:size], "x")
        self._send(producer, "shop", [visit | {"ts": ticks[-1]["ts"]} for visit in visits], "ts")
        if self.garbage:
            producer.send(Messages(self._prefix + "signs", [b"junk"] * 10, [b"<html>"] * 10))
        producer.confirm()

    def _ticks(self, seconds):
        ticks = []
        for second, symbol in itertools.product(itertools.islice(self._seconds, seconds), SYMBOLS):
            self._prices[symbol] *= 1 + self._random.gauss(0, 1e-4)
            ticks.append({"ts": second, "symbol": symbol, "price": self._prices[symbol]})
        return ticks

    def _send(self, producer, name, events, key):
        keys, values = [str(event[key]).encode() for event in events], [json.dumps(event).encode() for event in events]
        producer.send(Messages(self._prefix + name, keys, values))


class Watch:
    def __init__(self, prometheus, prefix):
        self._url, self._prefix = prometheus.url, prefix

    def query(self, expression):
        with urlopen(f"{self._url}/api/v1/query?{urlencode({'query': expression})}", timeout=30) as answer:
            return json.load(answer)["data"]["result"]

    def has_data(self, expression):
        return any(math.isfinite(float(series["value"][1])) for series in self.query(expression))

    def fired(self):
        """Every alert that has fired so far, with its pipeline and partition."""
        found = [series["metric"] for series in self.query('max_over_time(ALERTS{alertstate="firing"}[1h])')]
        return {
            (one["alertname"], one.get("pipeline", "").removeprefix(self._prefix), one.get("partition"))
            for one in found
        }

    def wait_for_alert(self, name, pipeline, partition=None):
        wait_for(lambda: (name, pipeline, partition) in self.fired(), name)


def wait_until_warm(service, prefix):
    """Compiling and rebalancing can take many minutes of the faster clock, so the rules are loaded afterwards."""
    for name in PIPELINES:
        wait_for(lambda name=name: service.total("predictions_total", pipeline=prefix + name), name, timeout_s=600)
    troubled_at = time.monotonic()

    def settled():
        nonlocal troubled_at
        samples = service.samples(None)
        live = [one.value for one in samples if one.name == "driftline_partition_live"]
        ages = [one.value for one in samples if one.name == "driftline_loop_age_seconds"]
        if not live or not all(live) or max(ages) > 2 * MINUTE_S:
            troubled_at = time.monotonic()
        return time.monotonic() - troubled_at > MINUTE_S

    wait_for(settled, "every partition to stay live", timeout_s=300)


def test_a_healthy_run_fires_nothing_and_each_fault_fires_its_alert(deploy_on, kafka, require_server, tmp_path):
    require_server(Prometheus)
    rules = tmp_path / "alerts.yml"
    rules.write_text("groups: []")
    with require_server(Redis)(tmp_path / "redis") as redis:
        deployment = deploy_on({"bootstrap": kafka.bootstrap, "session_timeout_s": 30}, {"url": redis.url})
        prefix = deployment.name + "-"
        deployment.document["pipelines"] = {
            prefix + name: settings | {"topic": prefix + name} for name, settings in PIPELINES.items()
        }
        with Feed(deployment.client, prefix).flowing() as feed:
            service = deployment.start("--workers", "2")
            try:
                settings = Prometheus.scraping(f"{HOST}:{service.port}") | {"rule_files": [str(rules)]}
                with Prometheus(tmp_path / "prometheus", settings=settings) as prometheus:
                    watch = Watch(prometheus, prefix)
                    wait_until_warm(service, prefix)
                    wait_for(lambda: watch.query("up == 1"), "a scrape")
                    rules.write_text(faster(RULES.read_text()))
                    prometheus.process.send_signal(signal.SIGHUP)
                    check_health(watch, prefix)
                    check_faults(watch, feed, redis)
                    check_dashboards(watch)
                    check_metrics(service)
            finally:
                service.stop()


def check_health(watch, prefix):
    long_enough = f"pipeline:driftline_drift_alarms:increase10m offset {11 * MINUTE_S}s"
    wait_for(lambda: watch.query(long_enough), "eleven minutes of history")
    busy = f'count(max_over_time(partition:driftline_flowing:bool{{pipeline="{prefix}ticks"}}[1h]) == 1) == 2'
    wait_for(lambda: watch.query(busy), "both partitions to flow")
    assert watch.query(f'pipeline:driftline_quiet:bool{{pipeline="{prefix}daily"}} == 1')
    assert len(watch.query("count by (worker) (driftline_commits_total > 0)")) == 2
    assert watch.fired() == set()


def check_faults(watch, feed, redis):
    """Each fault strikes a pipeline of its own, so they needn't wait for each other."""
    feed.stalled_partition, feed.garbage, feed.shift = 1, True, 20
    expected = {
        ("DriftlinePartitionStalled", "ticks", "1"),
        ("DriftlineInputRejected", "signs", None),
        ("DriftlineRegimeChange", "amounts", None),
    }
    for alert in expected:
        watch.wait_for_alert(*alert)
    assert watch.fired() == expected
    redis.stop()
    for name in PIPELINES:
        watch.wait_for_alert("DriftlineCheckpointsFailing", name)
    redis.start()


def check_dashboards(watch):
    """After the faults, since rejections and drift alarms have no series before the first."""
    queries = dashboard_queries()
    assert len(queries) > 40
    assert [query for query in queries if not watch.has_data(query)] == []


def check_metrics(service):
    with urlopen(f"http://{HOST}:{service.port}/metrics", timeout=30) as page:
        lint = subprocess.run(["promtool", "check", "metrics"], input=page.read(), capture_output=True)
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, b"")
