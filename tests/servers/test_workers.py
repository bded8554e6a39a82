import json
import os
import re
import signal
import subprocess

import redis

from stream.service.directory import RedisDirectory
from tests.servers.harness import by_key, quotes, wait_for


def children_of(service):
    """The newest process id of each worker."""
    return {number: int(pid) for number, pid in re.findall(r"worker (\d+) has process id (\d+)", service.log)}


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def series_of(service):
    return sorted((one.name, sorted(one.labels.items())) for one in service.samples(None))


def test_two_workers_share_one_metrics_page_and_the_life_of_their_parent(deploy):
    deployment = deploy(kind="forecast", horizon=5, max_keys=20_000)  # The replay holds every key in one task.
    deployment.send(quotes(4000, symbols=40))
    service = deployment.start("--workers", "2")

    def shared():
        commits = [service.total("commits_total", worker=number) for number in "01"]
        deployment.send(quotes(400, symbols=40, first=len(deployment.sent)))
        return all(commits) and service.total("partition_live") == 4 and service.total("keys", table="keys") == 40

    wait_for(shared, "both workers to commit")
    deployment.assert_feed_equals_replay()
    assert sorted(one.labels["partition"] for one in service.samples("driftline_partition_live")) == list("0123")
    before = series_of(service)
    deployment.send([json.dumps({"ts": 1_800_000_000, "symbol": f"N{n}", "price": 1}).encode() for n in range(10_000)])
    service.wait_until("keys", 10_040, table="keys")
    after = series_of(service)
    assert [one for one in after if one not in before and one[0] != "driftline_drift_alarms_total"] == []
    assert len(set(map(repr, after))) == len(after)

    killed = children_of(service)["0"]
    os.kill(killed, signal.SIGKILL)
    wait_for(lambda: children_of(service)["0"] != killed, "the worker to be started again")
    assert not service.samples("driftline_commits_total", worker="0", stage="model")
    deployment.send(quotes(400, symbols=40, first=len(deployment.sent)))
    deployment.assert_feed_equals_replay()

    children = children_of(service).values()
    assert all(map(is_running, children))
    service.kill()
    wait_for(lambda: not any(map(is_running, children)), "the workers to end with their parent", 30)


def test_the_directory_takes_many_keys_of_any_text(redis_server):
    keys = ["7", "é\0\n", "x" * 300, *(f"S{number}" for number in range(70_000))]
    values = {key: json.dumps([key], ensure_ascii=False).encode() for key in keys[:5000]}
    with redis.Redis.from_url(redis_server.url) as connection:
        directory = RedisDirectory(connection, "many")
        directory.write("latest", values)
        directory.write("latest", {"S0": None})
        del values["S0"]
        assert connection.hgetall("many:latest") == {key.encode(): value for key, value in values.items()}
        assert directory.claim(keys, 2) is None
        assert directory.claim(keys[:3], 2) is None
        assert directory.claim(["new", keys[1]], 3) == (keys[1], 2)


def test_the_latest_output_in_redis_matches_the_feed(deploy, redis_server):
    deployment = deploy()
    deployment.send(quotes(1000))
    deployment.start()
    with redis.Redis.from_url(redis_server.url) as connection:

        def matches():
            feed = by_key(*deployment.read())
            stored = [connection.hget(f"driftline:{deployment.name}:latest", key) or b"" for key in feed]
            return by_key(feed, stored) == {key: outputs[-1:] for key, outputs in feed.items()}

        for first in (1000, 1100):
            deployment.send(quotes(100, first=first))
            deployment.assert_feed_equals_replay()
            wait_for(matches, "Redis to show each key's last output", 10)
