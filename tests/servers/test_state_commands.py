import json
import sys
import tomllib

import pytest
import redis

from stream.cli.main import main
from stream.config import parse_config
from stream.kafka.client import Address, Messages, Position
from stream.records import Records
from stream.task import Task
from tests.servers.harness import by_key, quotes, wait_for


@pytest.fixture
def cli(monkeypatch, capfd):
    def call(deployment, words, *arguments, status=0):
        capfd.readouterr()
        line = ["driftline", *words.split(), deployment.write_config(), *arguments]
        monkeypatch.setattr(sys, "argv", list(map(str, line)))
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capfd.readouterr()
        assert ended.value.code == status, printed.err
        return printed.out + printed.err

    return call


def run_through(deployment, count):
    deployment.start().wait_until("predictions_total", count).stop()


def send_unkeyed(deployment, values):
    deployment.client.create(deployment.pipeline.topic, 4)
    producer = deployment.client.producer()
    for value in values:  # Each symbol keeps its order, as it would behind one sticky producer.
        producer.send(Messages(deployment.pipeline.topic, [None], [value], int(json.loads(value)["symbol"][1:]) % 4))
    producer.confirm()
    producer.close()
    deployment.sent += values


@pytest.mark.parametrize("keyed", [True, False])
def test_a_warm_start_goes_on_from_history_without_publishing_it(deploy, cli, tmp_path, keyed):
    deployment, history, live = deploy(), quotes(2000), quotes(500, first=2000)
    (tmp_path / "history.jsonl").write_bytes(b"\n".join(history))
    cli(deployment, "replay", tmp_path / "history.jsonl", "--state", tmp_path / "state", "--out", tmp_path / "out")
    assert "labels" in cli(deployment, "state show", "S1", "--state", tmp_path / "state")
    deployment.send(live[:100]) if keyed else send_unkeyed(deployment, live[:100])
    assert "--yes" in cli(deployment, "state import", tmp_path / "state", status=2)
    cli(deployment, "state import", tmp_path / "state", "--yes")
    deployment.send(live[100:]) if keyed else send_unkeyed(deployment, live[100:])
    run_through(deployment, 500)

    task = Task(deployment.pipeline.definition)
    task.process(Records.of(history))
    expected = [output.forecast for output in sorted(task.process(Records.of(live)).predictions, key=lambda o: o.ts_us)]
    outputs = sorted(map(json.loads, deployment.read()[1]), key=lambda output: output["ts_us"])
    assert [output["forecast"] for output in outputs] == expected
    assert all(output["catch_up"] for output in outputs[:100])
    assert not outputs[-1]["catch_up"]
    assert (deployment.client.describe(f"{deployment.name}.sequenced") is None) == keyed


def test_list_export_erase_and_reset(deploy, cli, redis_server, tmp_path):
    deployment, store = deploy(), redis.Redis.from_url(redis_server.url)
    latest = f"driftline:{deployment.name}:latest"
    deployment.send(quotes(1000))
    service = deployment.start().wait_until("predictions_total", 1000)
    assert "is running" in cli(deployment, "state reset", "--yes", status=1)
    cli(deployment, "state erase", "S3", "--yes")
    wait_for(lambda: store.hlen(latest) == 7, "the erasure")
    service.stop()
    assert cli(deployment, "state list").count("partition") == 4
    assert "no state is stored for 'S3'" in cli(deployment, "state show", "S3", status=1)
    stored = parse_config(tomllib.loads(cli(deployment, "state settings"))).pipeline().definition
    assert stored.resolved == deployment.pipeline.definition.resolved

    cli(deployment, "state export", tmp_path / "export")
    keys = cli(deployment, "state list", "--keys", "--state", tmp_path / "export")
    assert sorted(line.split()[-1] for line in keys.splitlines()) == [f"S{n}" for n in range(8) if n != 3]
    cli(deployment, "state reset", "--from", "end", "--yes")
    assert not cli(deployment, "state list", "--keys")
    assert not store.exists(latest)
    cli(deployment, "state import", tmp_path / "export", "--yes")
    assert cli(deployment, "state list", "--keys") == keys

    assert "are deleted" in cli(deployment, "state reset", "--yes")
    run_through(deployment, 1000)
    assert cli(deployment, "state list", "--keys") == keys, "the erasure must survive learning the log again"


def test_resume_after_each_kind_of_mishap_keeps_the_feed_whole(deploy, cli, redis_server):
    deployment = deploy(partitions=2)
    client, pipeline = deployment.client, deployment.pipeline
    deployment.send(quotes(500))
    run_through(deployment, 500)

    client.set_offsets(pipeline.group, {Address(pipeline.topic, 0): Position(0, "")})
    service = deployment.start().wait_until("partition_stop_reason", 1, reason="offsets_reset")
    assert "driftline state resume" in service.log
    service.stop()
    redis.Redis.from_url(redis_server.url).hset(f"driftline:{deployment.name}:state:1", "manifest", b"damaged")
    assert "unreadable" in cli(deployment, "state resume", "--yes")
    deployment.send(quotes(500, first=500))
    run_through(deployment, 500)

    client.widen(pipeline.topic, 3)
    deployment.send(quotes(500, first=1000))
    cli(deployment, "state resume", "--yes")
    deployment.start()
    deployment.assert_feed_equals_replay()


def test_a_new_model_warms_beside_the_old_and_takes_over_its_topic(deploy, cli):
    deployment = deploy(partitions=1)
    old, topic = deployment.name, deployment.pipeline.output_topic("predictions")
    deployment.send(quotes(300))
    run_through(deployment, 300)
    deployment.settings["lags"] = 3
    assert "`lags` is 3" in deployment.command("run").stderr

    deployment.name = f"{old}v2"
    deployment.document["pipelines"] = {deployment.name: deployment.settings}
    run_through(deployment, 300)
    deployment.settings["predictions_topic"] = topic
    deployment.send(quotes(200, first=300))
    run_through(deployment, 200)
    feed, expected = by_key(*deployment.read()), deployment.expected()[topic]
    assert sum(map(len, feed.values())) == 500
    assert all(feed[key][-5:] == expected[key][-5:] for key in expected)


def test_the_merged_order_can_be_replayed(deploy, cli, tmp_path):
    deployment = deploy()
    send_unkeyed(deployment, quotes(600))
    run_through(deployment, 600)
    (tmp_path / "merged.jsonl").write_text(cli(deployment, "tail", "--stream", "input", "--no-follow"))
    cli(deployment, "replay", tmp_path / "merged.jsonl", "--out", tmp_path / "out")
    lines = (tmp_path / "out" / "predictions.jsonl").read_bytes().splitlines()
    assert by_key([json.loads(line)["symbol"].encode() for line in lines], lines) == by_key(*deployment.read())
