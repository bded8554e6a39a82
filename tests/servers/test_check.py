"""`driftline check` on real servers."""

import redis

from deploy.stack import Redis
from stream.operations.inspection import inspect_kafka, inspect_redis
from tests.servers.harness import quotes


def test_check_passes_fit_servers_and_names_what_is_unfit(deploy_on, kafka, require_server, tmp_path_factory):
    with require_server(Redis)(tmp_path_factory.mktemp("redis")) as server, redis.Redis.from_url(server.url) as admin:
        deployment = deploy_on({"bootstrap": kafka.bootstrap}, {"url": server.url})
        config, pipeline, client = deployment.config, deployment.pipeline, deployment.client
        assert any("doesn't exist" in finding.text for finding in inspect_kafka(config, [pipeline]))
        assert client.describe(pipeline.topic) is None

        client.create(pipeline.topic, 2, {"retention.ms": "3600000"})
        deployment.send(quotes(50))
        fit = deployment.command("check")
        assert fit.returncode == 0, fit.stderr
        for words in ("2 partition", "more than 1:00:00", "won't evict", "append-only", "50 events understood"):
            assert words in fit.stdout

        client.create(pipeline.own_topic("snapshots"), 2)
        for name, value in {
            "maxmemory": "1gb",
            "maxmemory-policy": "allkeys-lru",
            "appendonly": "no",
            "save": "",
        }.items():
            admin.config_set(name, value)
        unfit = deployment.command("check")
        assert (unfit.returncode, "2 problem" in unfit.stderr) == (1, True)
        for words in ("retention.ms=-1", "allkeys-lru", "doesn't persist"):
            assert words in unfit.stdout

        admin.execute_command("ACL", "SETUSER", "default", "-info")
        assert [finding.level for finding in inspect_redis(config, pipeline)] == ["ok", "warning"]
