import json
from contextlib import closing

import pytest
import redis

from stream.demo import SimulatedShop
from stream.kafka import tools
from stream.kafka.client import Messages
from stream.records import Records
from stream.task import Task
from tests.servers.harness import wait_for


def hit_rate(definition, values):
    task = Task(definition)
    task.process(Records.of(values))
    return task.pipeline.summary()["hit_rate"]


def test_eight_partitions_and_a_kill_give_the_merged_orders_lists(deploy, redis_server):
    deployment, lines = deploy(partitions=8, kind="recommend"), SimulatedShop(events=12_000).lines()
    pipeline, client = deployment.pipeline, deployment.client

    def send(values):
        with closing(client.producer()) as producer:
            producer.send(Messages(pipeline.topic, [json.loads(value)["user"].encode() for value in values], values))
            producer.confirm()

    client.create(pipeline.topic, 8)
    send(lines[:9000])
    victim = deployment.start().wait_until("predictions_total", 1)
    send(lines[9000:])
    victim.kill()
    survivor = deployment.start()
    wait_for(lambda: len(deployment.read()[0]) >= len(lines), "every list")
    deployment.sent = [value for records in tools.tail_input(client, pipeline, True, False) for value in records.values]
    assert deployment.sent[:9000] == lines[:9000], "a backlog is merged into time order"
    assert sorted(deployment.sent) == sorted(lines)
    deployment.assert_feed_equals_replay()
    wait_for(lambda: survivor.samples("driftline_staleness_seconds", partition=f"{pipeline.topic}/7"), "staleness")
    rates = [hit_rate(pipeline.definition, order) for order in (deployment.sent, lines)]
    assert rates[0] == pytest.approx(rates[1], rel=0.01)

    store, user = redis.Redis.from_url(redis_server.url), json.loads(deployment.sent[-1])["user"]
    last = [value for key, value in zip(*deployment.read(), strict=True) if key == user.encode()][-1]
    wait_for(lambda: store.hget(f"driftline:{deployment.name}:latest", user) == last, "the stored list")
    assert len(json.loads(store.hget(f"driftline:{deployment.name}:fallback", "all"))["items"]) == 10
