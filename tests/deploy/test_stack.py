import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import pytest
import redis
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from deploy.stack import HOST, Kafka, Prometheus, Redis, StartFailed, free_port
from deploy.stack.server import PID_FILE, is_free

ROOT = Path(__file__).parents[2]


def stack(*arguments):
    command = [sys.executable, "-m", "deploy.stack", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_kafka_keeps_its_log_over_a_crash_and_takes_a_second_listener(require_server, tmp_path):
    secured = f"{HOST}:{free_port()}"
    settings = {
        "listeners": f"SASL_PLAINTEXT://{secured}",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            'org.apache.kafka.common.security.plain.PlainLoginModule required user_reader="secret";'
        ),
    }
    with require_server(Kafka)(tmp_path, settings=settings) as broker:
        producer = KafkaProducer(bootstrap_servers=broker.bootstrap)
        producer.send("kept", b"tick").get(30)
        producer.close()
        broker.kill()
        assert is_free(broker.port)
        broker.start()
        consumer = KafkaConsumer(
            bootstrap_servers=secured,
            security_protocol="SASL_PLAINTEXT",
            sasl_mechanism="PLAIN",
            sasl_plain_username="reader",
            sasl_plain_password="secret",
            auto_offset_reset="earliest",
            consumer_timeout_ms=30_000,
        )
        consumer.assign([TopicPartition("kept", 0)])
        assert next(consumer).value == b"tick"
        consumer.close()


def test_redis_keeps_its_data_over_a_crash(require_server, tmp_path):
    with require_server(Redis)(tmp_path / "with space") as server:
        redis.from_url(server.url).set("key", "value")
        server.kill()
        server.start()
        assert redis.from_url(server.url).get("key") == b"value"
    assert is_free(server.port)


def test_redis_replica_and_sentinel(require_server, tmp_path):
    with (
        require_server(Redis)(tmp_path / "primary", settings={"repl-diskless-sync-delay": 0}) as primary,
        Redis(tmp_path / "replica", settings={"replicaof": f"{HOST} {primary.port}"}) as replica,
        Redis(tmp_path / "sentinel", settings={"sentinel monitor": f"main {HOST} {primary.port} 1"}) as sentinel,
    ):
        redis.Sentinel([(HOST, sentinel.port)]).master_for("main").set("key", "value")
        eventually(lambda: redis.from_url(replica.url).get("key") == b"value")


def test_redis_cluster_node(require_server, tmp_path):
    with require_server(Redis)(tmp_path, settings={"cluster-enabled": "yes", "cluster-port": free_port()}) as node:
        assert redis.from_url(node.url).info("cluster")["cluster_enabled"] == 1


def test_prometheus_is_given_its_targets(require_server, tmp_path):
    port = free_port()
    with (
        require_server(Prometheus)(tmp_path, port, Prometheus.scraping(f"{HOST}:{port}")) as server,
        urlopen(f"{server.url}/api/v1/status/config") as answer,
    ):
        assert server.address in json.load(answer)["data"]["yaml"]


def test_a_bad_setting_shows_the_servers_complaint(require_server, tmp_path):
    with pytest.raises(StartFailed, match="no-such-directive"):
        require_server(Redis)(tmp_path, settings={"no-such-directive": 1}).start()


def test_up_then_down(require_server, tmp_path):
    ports = {require_server(kind).__name__.lower(): free_port() for kind in (Kafka, Redis, Prometheus)}
    options = ["--folder", tmp_path, "--metrics-port", ports["prometheus"]]
    options += [f"--{name}-port={port}" for name, port in ports.items()]
    try:
        assert stack("up", *options).returncode == 0
        assert not any(map(is_free, ports.values()))
        assert stack("up", *options).stdout.count("already running") == 3
    finally:
        stopped = stack("down", *options)
    assert stopped.stdout.count("stopped") == 3
    assert all(map(is_free, ports.values()))


def test_a_taken_port_is_named(require_server, tmp_path):
    with socket.create_server((HOST, 0)) as other:
        port = other.getsockname()[1]
        with pytest.raises(StartFailed, match=f"another program listens on {HOST}:{port}"):
            require_server(Redis)(tmp_path, port).start()


def test_down_spares_a_process_that_took_over_an_old_pid(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        (tmp_path / "redis").mkdir()
        (tmp_path / "redis" / PID_FILE).write_text(str(bystander.pid))
        assert stack("down", "--folder", tmp_path).stdout.count("not running") == 3
        assert bystander.poll() is None


@pytest.mark.parametrize(("required", "outcome"), [("", "1 skipped"), ("1", "1 error")])
def test_a_missing_server_is_skipped_unless_required(tmp_path, required, outcome):
    (tmp_path / "conftest.py").write_text((ROOT / "tests" / "conftest.py").read_text())
    (tmp_path / "test_one.py").write_text("def test_one(redis_server): pass")
    environment = {**os.environ, "PATH": str(tmp_path), "PYTHONPATH": str(ROOT), "DRIFTLINE_REQUIRE_SERVERS": required}
    command = [sys.executable, "-m", "pytest", "-ra", "-m", "servers"]
    report = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False).stdout
    assert outcome in report
    assert "Not installed: redis-server" in report
