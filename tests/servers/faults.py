"""Servers of one's own, workers on them, and the things that can be done to both."""

import functools
import signal
import time
from contextlib import ExitStack, closing

import redis

from deploy.stack import HOST, Kafka, Redis, free_port
from tests.servers.harness import Deployment, wait_for
from tests.servers.proxy import KafkaProxy, Proxy

SESSION_S = 2
_BROKER = {
    "group.min.session.timeout.ms": 1000,
    # A killed broker can register again only once its last session has ended.
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 300,
}


class Servers(ExitStack):
    """A broker, a Redis and a spare Redis. Workers reach them through proxies."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.redis, self.spare = (Redis(folder / name, settings={"repl-diskless-sync-delay": 0}) for name in "ab")
        self.kafka_proxy = self.enter_context(closing(KafkaProxy(free_port())))
        self.redis_proxy = self.enter_context(closing(Proxy(self.redis.port)))
        self.kafka = Kafka(folder / "kafka", settings=_BROKER | self.kafka_proxy.broker_settings())

    def __enter__(self):
        with ExitStack() as started:
            for server in (self.kafka, self.redis, self.spare):
                started.callback(server.start().kill)
            self.push(started.pop_all())
        return self

    def deploy(self, client, **pipeline):
        kafka = {"bootstrap": self.kafka.bootstrap, "client": client}
        kafka |= {"session_timeout_s": SESSION_S, "snapshot_every_s": 5}
        deployment = Deployment(self.folder, kafka, {"url": f"redis://{self.redis_proxy.address}/0"}, **pipeline)
        deployment.document["kafka"]["bootstrap"] = self.kafka_proxy.address  # Its own client stays direct.
        return deployment


def _ask(server, *command):
    with redis.Redis(HOST, server.port) as connection:
        return connection.execute_command(*command)


class Faults:
    """Each fault returns once it has provably struck, which may be before the service has recovered."""

    def __init__(self, servers, deployment, random):
        self._servers, self._deployment, self._random = servers, deployment, random
        self.workers = [deployment.start(), deployment.start()]

    def wait_for_commits(self):
        proxy = self._servers.kafka_proxy
        wanted = proxy.commits + 3
        wait_for(lambda: proxy.commits >= wanted, "the feed to move")

    def retire(self):
        """Stop the workers, the last once it owns every partition, so that all are saved."""
        while len(self.workers) > 1:
            self._stop(self.workers.pop())
        (last,) = self.workers

        def owns_all():
            live = last.samples("driftline_partition_live")
            return sum(one.value for one in live if one.labels["partition"].isdigit()) == self._partitions

        wait_for(owns_all, "one worker to own every partition")
        last.stop()

    @functools.cached_property
    def _partitions(self):
        deployment = self._deployment
        return len(deployment.client.bounds(deployment.pipeline.own_topic("snapshots")))

    def _started(self, worker):
        wait_for(lambda: "metrics at" in worker.log, "a worker to start")
        return worker

    def _stop(self, worker):
        self._started(worker).stop()

    def _busy(self):
        return [worker for worker in self.workers if worker.total("partition_live")]

    def _victim(self):
        return self._random.choice(wait_for(self._busy, "a live partition"))

    def _replace(self, victim):
        victim.kill()
        self.workers[self.workers.index(victim)] = self._deployment.start()

    def _wait_for_checkpoint(self):
        def manifests():
            keys = _ask(self._servers.redis, "KEYS", f"*{self._deployment.name}*:state:*")
            return {_ask(self._servers.redis, "HGET", key, "manifest") for key in keys} - {None}

        before = manifests()
        wait_for(lambda: manifests() - before, "a new checkpoint")

    def kill_worker(self):
        self._replace(self._victim())

    def freeze_worker(self):
        victim = self._victim()
        victim.process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_S + 0.5)
        self.wait_for_commits()  # Its successor's.
        victim.process.send_signal(signal.SIGCONT)

    def scale(self):
        """To one worker, to three, to one, and back to the usual two."""
        for count in (1, 3, 1):
            while len(self.workers) > count:
                self._stop(self.workers.pop(self._random.randrange(len(self.workers))))
            self.workers += [self._deployment.start() for _ in range(count - len(self.workers))]
            sharing = min(count, self._partitions)
            wait_for(lambda sharing=sharing: len(self._busy()) >= sharing, f"{count} workers to share the partitions")
        self.workers.append(self._deployment.start())

    def restart_broker(self):
        # A worker that finds no broker at its start exits, as it should.
        for worker in self.workers:
            self._started(worker)
        # Killed while it writes a transaction's markers, Kafka 4.4.0 may never write them: see docs/recovery.md.
        with self._servers.kafka_proxy.no_transaction_ending():
            self._servers.kafka.kill()
        self._servers.kafka.start()

    def drop_commit_reply(self):
        proxy = self._servers.kafka_proxy
        before, proxy.drop_next = proxy.dropped, True
        wait_for(lambda: proxy.dropped > before, "a commit whose reply can be dropped")

    def restart_redis(self):
        self._servers.redis.kill()
        time.sleep(self._random.uniform(0, 1))
        self._servers.redis.start()

    def flush_redis(self):
        _ask(self._servers.redis, "FLUSHALL")

    def fill_redis(self):
        server = self._servers.redis
        _ask(server, "CONFIG RESETSTAT")
        _ask(server, "CONFIG SET", "maxmemory", 1)
        wait_for(lambda: "errorstat_OOM" in _ask(server, "INFO", "errorstats"), "Redis to refuse a write")
        time.sleep(self._random.uniform(0.5, 1))
        _ask(server, "CONFIG SET", "maxmemory", 0)

    def fail_over_redis(self):
        """To a replica that has missed at least one checkpoint."""
        servers = self._servers
        old, new = servers.redis, servers.spare
        _ask(new, "REPLICAOF", HOST, old.port)
        wait_for(lambda: _ask(new, "INFO", "replication")["master_link_status"] == "up", "the replica to sync")
        _ask(new, "REPLICAOF", "NO", "ONE")
        self._wait_for_checkpoint()
        servers.redis, servers.spare, servers.redis_proxy.target_port = new, old, new.port
        old.kill()
        old.start()


# Shares of a hundred faults. The slow ones are rarer.
SHARES = {
    Faults.kill_worker: 18,
    Faults.freeze_worker: 12,
    Faults.scale: 3,
    Faults.restart_broker: 3,
    Faults.drop_commit_reply: 18,
    Faults.restart_redis: 12,
    Faults.flush_redis: 12,
    Faults.fill_redis: 11,
    Faults.fail_over_redis: 11,
}
