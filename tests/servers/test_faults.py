"""The soak in short: each kind of fault once on the direct route, and the sequencer under those that reach it."""

import threading

import pytest

from deploy.stack import Kafka, Redis, free_port
from stream.kafka.client import Position
from stream.service.commit import commit
from tests.servers.bench import Bench
from tests.servers.faults import SHARES, Faults, Servers
from tests.servers.soak import soak


@pytest.fixture(scope="module")
def servers(require_server, tmp_path_factory):
    require_server(Kafka), require_server(Redis)
    with Servers(tmp_path_factory.mktemp("faults")) as started:
        yield started


def test_each_kind_of_fault_changes_nothing(servers, client_name):
    result = soak(servers, list(SHARES), events=20_000, seed=1, client=client_name)
    assert result.clean, result
    assert result.outputs >= result.events >= 20_000


def test_the_faults_that_reach_the_client_change_nothing_on_confluent(servers):
    faults = [Faults.drop_commit_reply, Faults.freeze_worker, Faults.restart_broker, Faults.kill_worker, Faults.scale]
    result = soak(servers, faults, events=10_000, seed=3, client="confluent")
    assert result.clean, result
    assert result.outputs >= result.events >= 10_000


def test_faults_change_nothing_on_the_sequenced_route(servers, client_name):
    faults = [Faults.drop_commit_reply, Faults.freeze_worker, Faults.flush_redis, Faults.kill_worker]
    result = soak(servers, faults, events=10_000, seed=2, sequenced=True, client=client_name)
    assert result.clean, result
    assert result.outputs >= result.events >= 10_000


def test_a_commit_goes_on_once_its_coordinator_takes_connections_again(servers, each_client):
    proxy = servers.kafka_proxy
    with Bench(proxy.address, each_client) as bench:
        (member, membership), producer = bench.join(), bench.producer()
        commit(producer, [bench.messages(b"before")], {bench.address: Position(1, "")}, membership)
        mend = threading.Timer(1, setattr, [proxy, "target_port", proxy.target_port])
        bench.callback(mend.join)
        proxy.target_port, proxy.drop_next = free_port(), True
        mend.start()
        commit(producer, [bench.messages(b"during")], {bench.address: Position(2, "")}, membership)
        assert not proxy.drop_next
        assert member.committed(bench.address).offset == 2
