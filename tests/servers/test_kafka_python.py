"""Each test fails if the kafka-python adapter, or the loop around it, drops one of its guards."""

import threading
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from kafka import errors
from kafka.record import util
from kafka.structs import MemberState, TopicPartition

from stream.config import KafkaConfig
from stream.kafka import kafka_python
from stream.kafka.client import Address, BrokerError, Messages, Polled, Position
from stream.kafka.placement import partition_of
from stream.service import process
from stream.service.commit import commit
from stream.service.group import Session
from stream.service.loop import GroupLoop
from tests.servers.bench import Bench


@pytest.fixture
def bench(kafka):
    with Bench(kafka.bootstrap, "kafka-python") as made:
        yield made


def fake_member(**membership):
    """A member that has settled, on a library consumer that has one record ready."""
    consumer, partition = Mock(config={"max_poll_records": 10}), TopicPartition("ticks", 0)
    stable = {"state": MemberState.STABLE, "generation_id": 3, "member_id": "me"}
    consumer.group_metadata.return_value = SimpleNamespace(**stable)
    consumer._fetcher.fetched_records.return_value = {partition: [("ticks", 0, 0, 7, 0, 0, b"key", b"value")]}, False
    member = kafka_python._Member(consumer, "ticks")
    listener = consumer.subscribe.call_args.kwargs["listener"]
    listener.on_partitions_assigned([partition])
    assert member.poll(0).assigned == [0]
    assert member.poll(0).batches
    consumer.group_metadata.return_value = SimpleNamespace(**stable | membership)
    return member, consumer, listener


@pytest.mark.parametrize("evicted", [{"generation_id": -1}, {"member_id": ""}, {"state": MemberState.UNJOINED}])
def test_an_evicted_member_gets_neither_records_nor_the_right_to_commit(evicted):
    member, consumer, _ = fake_member(**evicted)
    assert member.poll(0) == Polled()
    consumer._coordinator.request_rejoin.assert_called()


@pytest.mark.parametrize("callback", ["on_partitions_revoked", "on_partitions_lost"])
def test_a_member_only_polls_and_at_length_while_the_group_settles(callback):
    member, consumer, listener = fake_member()
    consumer.reset_mock()
    getattr(listener, callback)([TopicPartition("ticks", 0)])
    assert not consumer.mock_calls  # This runs on the library's I/O thread.
    assert member.poll(0) == Polled()
    assert consumer._coordinator.poll.call_args.kwargs["timeout_ms"] >= 1000


def test_a_send_that_the_broker_refused_fails_its_confirmation(bench):
    with pytest.raises(BrokerError):
        bench.leave_open(b"x" * 20_000, bench.name)


def test_an_expired_send_stops_the_commit_before_its_offsets():
    library = Mock(**{"partitions_for.return_value": {0}})
    expired = Mock(**{"succeeded.return_value": False, "get.side_effect": errors.KafkaTimeoutError})
    library._accumulator.append.return_value = [expired]
    with pytest.raises(BrokerError):
        commit(
            kafka_python._Producer(library), [Messages("a", [None], [b""])], {Address("b", 0): Position(1, "")}, Mock()
        )
    library._transaction_manager.send_offsets_to_transaction.assert_not_called()
    library._transaction_manager.begin_commit.assert_not_called()


@pytest.mark.parametrize("step", ["send_offsets_to_transaction", "begin_commit"])
def test_a_transaction_step_with_no_answer_times_out(step):
    library = Mock()
    waiting = getattr(library._transaction_manager, step).return_value.wait
    waiting.return_value = False
    with pytest.raises(BrokerError, match="no answer"):
        commit(kafka_python._Producer(library), [], {Address("ticks", 0): Position(1, "")}, Mock())
    waiting.assert_called_once_with(kafka_python.CALL_TIMEOUT_MS)


def test_an_offset_that_never_settles_points_to_the_way_out():
    member, consumer, _ = fake_member()
    consumer.committed.side_effect = errors.KafkaTimeoutError
    with pytest.raises(BrokerError, match="hanging transaction"):
        member.committed(Address("ticks", 0))


def test_outputs_sent_ahead_are_never_left_to_the_next_poll():
    session = Session(Mock(**{"member.return_value.poll.return_value": Polled((), 1, [0])}), "group", "ticks")
    session.poll(0)
    session.send_ahead([Messages("a", [None], [b""])])
    with pytest.raises(AssertionError, match="without their offsets"):
        session.poll(0)


def test_a_loop_that_hangs_ends_its_worker(monkeypatch):
    stop = threading.Event()
    hung = SimpleNamespace(name="hung", step=lambda: stop.wait(5) or stop.set(), close=Mock())
    for name, stand_in in {"_stages": lambda *_: [hung], "STALLED_AFTER_S": 0.1}.items():
        monkeypatch.setattr(process, name, stand_in)
    for name in ("compile_kernels", "gc", "readings_of"):
        monkeypatch.setattr(process, name, Mock())
    assert not process.serve(Mock(), [Mock()], 0, stop, Mock())
    stop.set()


def test_a_producer_is_never_used_after_an_error():
    client, producers = Mock(), [Mock(**{"send_offsets.side_effect": BrokerError}), Mock()]
    client.producer.side_effect = producers
    client.member.side_effect = lambda *_: Mock(**{"poll.side_effect": [Polled((), 1, [0]), Polled((), 1)]})

    class Committing(GroupLoop):
        _forget = Mock()

        def _join(self):
            return Session(client, "group", "ticks")

        def _turn(self, session):
            session.poll(0)
            session.commit([], {Address("ticks", 0): Position(1, "")})

    loop = Committing("loop", Mock())
    assert [loop.step(), loop.step()] == [False, True]
    assert [producer.begin.call_count for producer in producers] == [1, 1]
    producers[0].close.assert_called()


def test_checksums_are_native():
    assert util.crc32c_c is not None


def test_the_settings_that_no_quick_experiment_shows(bench):
    consumer, producer = bench.join()[0]._consumer.config, bench.producer()._producer.config
    assert [assignor.name for assignor in consumer["partition_assignment_strategy"]] == ["roundrobin"]
    assert consumer["group_instance_id"] is None
    assert not consumer["enable_auto_commit"]
    assert consumer["session_timeout_ms"] == 1000 * KafkaConfig().session_timeout_s
    assert consumer["max_poll_records"] == KafkaConfig().batch_records
    assert producer["retry_backoff_ms"] < 10
    assert not consumer["allow_auto_create_topics"]
    assert not producer["allow_auto_create_topics"]


def test_keys_are_placed_as_the_java_client_places_them():
    java_hashes = {b"21": -973932308, b"foobar": -790332482, b"abc": 479470107}
    assert [partition_of(key, 1000) for key in java_hashes] == [(h & 0x7FFFFFFF) % 1000 for h in java_hashes.values()]
