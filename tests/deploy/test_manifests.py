"""The image, the compose file and the Kubernetes manifests agree with the code and with each other."""

import re
import tomllib
from itertools import islice
from pathlib import Path

import msgspec
import pytest
import yaml

from deploy.demo import feed
from learners.kernel_cache import PORTABLE_CPU
from stream.config import load_config, parse_config
from stream.pipelines import KINDS
from stream.records import Outputs, Records
from stream.task import Task

DEPLOY = Path(__file__).parents[2] / "deploy"


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def test_the_kubernetes_config_loads_and_serves_the_probes():
    config = parse_config(tomllib.loads(read("kubernetes/config.yaml")["data"]["config.toml"]))
    pod = read("kubernetes/deployment.yaml")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert (config.metrics.host, config.logs.format) == ("0.0.0.0", "json")
    assert container["ports"] == [{"name": "metrics", "containerPort": config.metrics.port}]
    assert container["livenessProbe"]["httpGet"] == {"path": "/healthz", "port": "metrics"}
    assert container["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": "metrics"}
    image = (DEPLOY / "Dockerfile").read_text()
    assert f"USER {pod['securityContext']['runAsUser']}:" in image
    mounts = [mount["mountPath"] for mount in container["volumeMounts"]]
    assert re.search(r"DRIFTLINE_CACHE=(\S+)", image)[1] not in mounts, "it would hide the image's kernels"
    assert re.search(r"XDG_CACHE_HOME=(\S+)/cache", image)[1] in mounts
    assert f"NUMBA_CPU_NAME={PORTABLE_CPU} NUMBA_CPU_FEATURES=;" in image


def test_compose_keeps_to_loopback_and_its_parts_find_each_other():
    services, config = read("compose.yaml")["services"], load_config(DEPLOY / "demo/config.toml")
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert all((DEPLOY / one.split(":")[0]).exists() for one in service["volumes"] if one.startswith("."))
    assert {pipeline.definition.kind for pipeline in config.pipelines.values()} == set(KINDS)
    assert f"//{config.kafka.bootstrap}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    (job,) = read("prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"driftline:{config.metrics.port}"]}]
    assert read("grafana/provisioning/datasources/prometheus.yml")["datasources"][0]["uid"] == "prometheus"


@pytest.mark.parametrize(
    ("name", "events"), [("prices", feed.quotes), ("shop", feed.views), ("deliveries", feed.orders)]
)
def test_the_demo_feed_is_understood(name, events):
    pipeline = Task(load_config(DEPLOY / "demo/config.toml").pipeline(name).definition).pipeline
    records = Records.of(list(map(msgspec.json.encode, islice(events(), 100))))
    assert len(pipeline.understand(records, Outputs())) == 100
