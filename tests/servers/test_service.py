import json
import re
import urllib.request
from contextlib import closing

import msgspec
import numpy as np
import polars

from deploy.stack.server import free_port
from stream.kafka.client import Messages
from tests.servers.harness import quotes, wait_for


def test_a_killed_worker_changes_nothing(deploy):
    deployment = deploy()
    deployment.send(quotes(2000))
    victim, survivor = deployment.start(), deployment.start()
    wait_for(lambda: victim.total("partition_live") == survivor.total("partition_live") == 2, "an even split")
    deployment.send(quotes(20_000, first=2000))
    victim.kill()
    deployment.send(quotes(2000, first=22_000))
    deployment.assert_feed_equals_replay()
    survivor.stop()


def test_only_the_first_backlog_is_marked_as_catch_up(deploy):
    deployment = deploy()
    deployment.send(quotes(300))
    deployment.start().wait_until("predictions_total", 300).stop()
    deployment.send(quotes(200, first=300))
    deployment.start()
    deployment.assert_feed_equals_replay()
    outputs = map(json.loads, deployment.read()[1])
    assert {output["event_id"] for output in outputs if output["catch_up"]} == set(range(300))


def test_a_regime_change_and_bad_events_reach_their_topics_and_metrics(deploy):
    deployment = deploy(partitions=1)
    deployment.send([b"\xff", b'{"ts": 1, "symbol": "S0", "price": -1}'])
    deployment.send(quotes(12_000, symbols=1, volatility=np.repeat([1e-4, 1e-3], 6000)))
    service = deployment.start().wait_until("predictions_total", 12_000)
    alarms = [record for record in map(json.loads, deployment.read("drift")[1]) if record["type"] == "alarm"]
    change_us = 1000 * json.loads(deployment.sent[6002])["ts"]
    assert any(0 <= alarm["ts_us"] - change_us < 3_000_000 for alarm in alarms)
    assert service.total("drift_alarms_total") == len(alarms)
    assert [json.loads(value)["offset"] for value in deployment.read("rejected")[1]] == [0, 1]
    assert service.total("rejected_total") == 2


def test_feed_check_and_tail_agree_with_replay(deploy, tmp_path):
    deployment, file = deploy(partitions=1), tmp_path / "quotes.parquet"  # Replayed as columns, but fed as JSON.
    polars.read_ndjson(b"\n".join(quotes(500))).cast({polars.Float64: polars.Float32}).write_parquet(file)
    assert "500 records sent" in deployment.command("feed", arguments=[file]).stderr
    assert re.search(r"S\d", deployment.command("check").stdout)
    deployment.start().wait_until("predictions_total", 500)
    live = deployment.command("tail", arguments=["--no-follow"]).stdout.replace('"catch_up":true', '"catch_up":false')
    assert sorted(live.splitlines()) == sorted(deployment.command("replay", arguments=[file]).stdout.splitlines())


def test_packed_outputs_are_a_replays_and_tail_unpacks_them(deploy):
    deployment, ticks = deploy(kind="forecast", horizon=5, pack_outputs=True), quotes(600)
    deployment.send([b"[%b]" % b",".join(ticks[first : first + 50]) for first in range(0, 600, 50)])
    deployment.start()
    deployment.assert_feed_equals_replay()
    assert len(deployment.read()[0]) <= 12 * 8
    lines = deployment.command("tail", arguments=["--no-follow"]).stdout.splitlines()
    assert sorted(json.loads(line)["event_id"] for line in lines) == list(range(600))


def test_a_wrong_broker_address_fails_with_the_cause(deploy_on):
    address = f"127.0.0.1:{free_port()}"
    result = deploy_on({"bootstrap": address}, {}).command("run")
    assert result.returncode == 1
    assert f"can't connect to Kafka at {address}" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_messagepack_topic_gives_the_feed_of_json(deploy):
    deployment = deploy(kind="forecast", horizon=5, encoding="msgpack")
    deployment.sent = quotes(300)
    events, topic = list(map(json.loads, deployment.sent)), deployment.pipeline.topic
    deployment.client.create(topic, 2)
    with closing(deployment.client.producer()) as producer:
        producer.send(Messages(topic, [None] * len(events), list(map(msgspec.msgpack.encode, events))))
        producer.confirm()
    deployment.start()
    deployment.assert_feed_equals_replay()


def test_probes_answer_while_waiting_for_input_and_once_live(deploy):
    def status(path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{service.port}{path}", timeout=5) as page:
                return page.status
        except OSError as error:
            return getattr(error, "code", None)

    deployment = deploy()
    service = deployment.start()
    wait_for(lambda: status("/readyz") == 200, "readiness with no topic")
    deployment.send(quotes(200))
    service.wait_until("predictions_total", 200)
    assert status("/readyz") == status("/healthz") == 200
    assert service.total("latency_seconds_count") > 0
    assert service.total("restore_progress_ratio") == 4
    assert service.total("pending_labels") == 8 * 5
