"""What the service relies on, shown for each client on a real broker."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from unittest.mock import Mock

import pytest
from confluent_kafka import KafkaError, KafkaException
from kafka import KafkaProducer

from state.errors import UsageError
from stream.config import KafkaConfig
from stream.kafka import poll_size, tools
from stream.kafka.client import Address, BrokerError, Messages, Position, connect
from stream.kafka.confluent import consumer
from stream.kafka.confluent import producer as confluent_producer
from stream.kafka.placement import partition_of
from stream.service.commit import commit
from stream.service.group import Session
from tests.conftest import CLIENTS
from tests.servers.bench import Bench
from tests.servers.harness import quotes, wait_for


@pytest.fixture
def bench(kafka, each_client):
    with Bench(kafka.bootstrap, each_client) as made:
        yield made


def test_a_zombie_cannot_commit(bench):
    zombie, membership = bench.join()
    zombie.close()
    successor, _ = bench.join()
    with pytest.raises(BrokerError):
        commit(bench.producer(), [bench.messages(b"stale")], {bench.address: Position(5, "")}, membership)
    bench.write(b"fresh")
    assert bench.read() == [b"fresh"]
    assert successor.committed(bench.address) is None


def test_a_new_owner_ends_the_transaction_that_a_dead_one_left_open(bench):
    bench.leave_open(b"abandoned", f"{bench.name}.0")
    commit(bench.producer(), [bench.messages(b"later")], {}, None)
    assert bench.read() == []
    session = bench.keep(Session(bench.client, bench.name, bench.name))
    wait_for(lambda: session.poll(0.1).assigned, "the partition")
    assert wait_for(bench.read, "the later record to show", 20) == [b"later"]


def test_a_member_reads_only_from_where_it_is_told_and_commits_nothing_itself(bench):
    member, _ = bench.join()
    bench.write(b"a", b"b", b"c")
    assert not any(member.poll(0.1).batches for _ in range(5))
    member.read_from(bench.address, 1)
    assert list(wait_for(lambda: member.poll(0.1).batches, "records")[0].values) == [b"b", b"c"]
    member.close()
    assert bench.reader(bench.name).committed(bench.address) is None


def test_records_that_were_deleted_are_reported_and_never_skipped(bench):
    bench.write(b"a", b"b", b"c")
    bench.client.trim(bench.address, 2)
    reader = bench.reader()
    reader.read_from(bench.address, 0)
    assert wait_for(lambda: reader.poll(0.1).out_of_range, "the report", 10) == [bench.address]
    assert reader.position(bench.address) == 0
    reader.read_from(bench.address, 2)
    assert bench.take(reader, 1) == [b"c"]
    reader.read_from(bench.address, 50)
    assert wait_for(lambda: reader.poll(0.1).out_of_range, "the report", 10) == [bench.address]


def test_reading_to_the_end_passes_aborted_records_and_markers(bench):
    bench.write(b"kept")
    bench.leave_open(b"aborted", bench.name)
    bench.producer()
    wait_for(lambda: bench.client.bounds(bench.name)[0].end == 4, "the abort")
    assert bench.read() == [b"kept"]


@pytest.mark.parametrize("codec", ["gzip", "lz4", "snappy", "zstd"])
def test_input_can_come_in_any_codec(bench, kafka, codec):
    producer = bench.keep(KafkaProducer(bootstrap_servers=kafka.bootstrap, compression_type=codec))
    producer.send(bench.name, b"tick" * 500).get(30)
    assert bench.read() == [b"tick" * 500]


def test_a_message_that_the_broker_refused_fails_its_whole_transaction(bench):
    member, membership = bench.join()
    messages = [bench.messages(b"x" * 20_000), bench.messages(b"small")]
    with pytest.raises(BrokerError):
        commit(bench.producer(), messages, {bench.address: Position(1, "")}, membership)
    bench.write(b"fresh")
    assert bench.read() == [b"fresh"]
    assert member.committed(bench.address) is None


def test_outside_a_transaction_a_refused_message_fails_its_confirmation(bench):
    producer = bench.keep(bench.client.producer())
    producer.send(bench.messages(b"x" * 20_000))
    with pytest.raises(BrokerError):
        producer.confirm()


def test_a_producer_whose_id_was_taken_cannot_commit(bench):
    fenced = bench.leave_open(b"stale", bench.name)
    bench.write(b"fresh")
    with pytest.raises(BrokerError):
        fenced.commit()
    assert bench.read() == [b"fresh"]


def test_committed_waits_for_an_open_transaction_and_keeps_the_note(bench):
    _, membership = bench.join()
    producer, reader, position = bench.producer(), bench.reader(bench.name), Position(7, '{"lineage":"é"}')
    commit(producer, [], {bench.address: Position(0, "first")}, membership)
    assert reader.committed(bench.address) == (0, "first")
    producer.begin()
    producer.send_offsets({bench.address: position}, membership)
    if errands := getattr(producer, "_offsets", None):
        errands.finish(30)
    with ThreadPoolExecutor(1) as background:
        asked = background.submit(reader.committed, bench.address)
        assert not wait([asked], 0.3).done
        producer.commit()
        assert asked.result() == position


def test_a_note_reads_the_same_with_either_client(bench, kafka):
    commit(bench.producer(), [], {bench.address: Position(3, "note")}, bench.join()[1])
    for name in CLIENTS:
        client = bench.keep(connect(KafkaConfig(bootstrap=kafka.bootstrap, client=name)))
        assert bench.keep(client.reader([bench.address], bench.name)).committed(bench.address) == (3, "note")


def test_a_position_passes_markers_survives_a_pause_and_can_go_back(bench):
    bench.write(b"a", b"b")
    reader, at = bench.reader(), bench.address
    reader.read_from(at, 0)
    assert (reader.position(at), reader.caught_up(at)) == (0, False)
    assert bench.take(reader, 2) == [b"a", b"b"]
    wait_for(lambda: not reader.poll(0.1).batches and reader.caught_up(at), "the marker to be passed", 10)
    reader.pause(at)
    bench.write(b"c")
    assert not reader.poll(0.2).batches
    assert reader.position(at) == 3
    for _ in range(3):
        reader.read_from(at, 1)
        assert reader.position(at) == 1
        assert bench.take(reader, 2) == [b"b", b"c"]


def test_records_that_were_fetched_ahead_never_follow_a_seek(kafka, each_client):
    with Bench(kafka.bootstrap, each_client, batch_records=3) as bench:
        bench.write(*(b"%d" % number for number in range(50)))
        reader = bench.reader()
        for offset in (0, 30, 10):
            reader.read_from(bench.address, offset)
            (records,) = wait_for(lambda: reader.poll(0.1).batches, "records", 10)
            assert len(records) <= 3
            assert records.offsets[0] == offset
            assert reader.position(bench.address) == records.offsets[-1] + 1


def test_keys_land_where_java_puts_them_and_arrive_as_they_were(bench):
    topic, keys = f"{bench.name}.wide", [None, b"", b"21", b"foobar", "é".encode(), *(b"k%d" % n for n in range(20))]
    bench.client.create(topic, 7)
    sent_at_ms = 1000 * time.time()
    tombstone = Messages(topic, [b"21"], [None], partition=6)
    commit(bench.producer(), [Messages(topic, keys, [b"v"] * len(keys)), tombstone], {}, None)

    def arrived():
        batches = tools.tail(bench.client, topic, True, False)
        rows = [
            (one.partition, *row) for one in batches for row in zip(one.keys, one.values, one.times_ms, strict=True)
        ]
        return len(rows) > len(keys) and rows

    rows = wait_for(arrived, "the commit to show", 20)
    assert {row[:3] for row in rows} == {(partition_of(key, 7), key, b"v") for key in keys} | {(6, b"21", b"")}
    assert min(row[3] for row in rows) >= sent_at_ms - 1


def test_a_poll_of_large_records_is_bounded_in_bytes(bench, monkeypatch):
    monkeypatch.setattr(poll_size, "MAX_POLL_BYTES", 50_000)
    at = Address(f"{bench.name}.large", 0)
    bench.client.create(at.topic, 1)
    commit(bench.producer(), [Messages(at.topic, [None] * 300, [bytes(5000)] * 300)], {}, None)
    reader, sizes = bench.keep(bench.client.reader([at])), []
    reader.read_from(at, 0)
    while sum(sizes) < 300:
        sizes += map(len, wait_for(lambda: reader.poll(0.1).batches, "records", 20))
    assert max(sizes) <= 100
    assert max(sizes[-10:]) <= 10


def test_the_two_clients_share_a_group_and_each_others_state(deploy):
    deployment = deploy()
    deployment.send(quotes(500))
    deployment.document["kafka"]["client"] = "kafka-python"
    first = deployment.start().wait_until("predictions_total", 500)
    deployment.document["kafka"]["client"] = "confluent"
    second = deployment.start()
    wait_for(lambda: first.total("partition_live") == second.total("partition_live") == 2, "an even split")
    for leaving, staying in ((first, second), (second, first)):
        deployment.send(quotes(500, first=len(deployment.sent)))
        deployment.assert_feed_equals_replay()
        leaving.stop()
        if staying.process.poll() is not None:
            deployment.document["kafka"]["client"] = "kafka-python"
            staying = deployment.start()
        staying.wait_until("partition_live", 4)
    deployment.send(quotes(500, first=len(deployment.sent)))
    deployment.assert_feed_equals_replay()


def test_the_generation_can_be_read_from_confluents_group_metadata(kafka):
    with Bench(kafka.bootstrap, "confluent") as bench:
        member, membership = bench.join()
        assert consumer._is_fenced(membership)
        assert not consumer._is_fenced(member._consumer.consumer_group_metadata())  # This handle never joined.


def test_offsets_that_confluent_never_answers_fail_the_commit(monkeypatch):
    library, released = Mock(**{"flush.return_value": 0}), threading.Event()
    library.send_offsets_to_transaction.side_effect = lambda *_: released.wait(10)
    monkeypatch.setattr(confluent_producer.confluent_kafka, "Producer", lambda _: library)
    monkeypatch.setattr(confluent_producer, "CALL_TIMEOUT_S", 0.05)
    producer = confluent_producer.Producer(KafkaConfig(), "id")
    with closing(producer), pytest.raises(BrokerError, match="no answer"):
        commit(producer, [], {Address("ticks", 0): Position(1, "")}, b"")
    released.set()
    library.commit_transaction.assert_not_called()


def test_a_fatal_error_that_confluents_logger_garbles_is_still_a_broker_error(monkeypatch):
    garbled = SystemError("returned a result with an exception set")
    garbled.__cause__ = KafkaException(KafkaError(KafkaError._FENCED))
    monkeypatch.setattr(
        confluent_producer.confluent_kafka, "Producer", lambda _: Mock(**{"flush.side_effect": garbled})
    )
    with pytest.raises(BrokerError, match="_FENCED"):
        confluent_producer.Producer(KafkaConfig(), "id").confirm()


def test_a_missing_library_names_its_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("stream.kafka.confluent")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(UsageError, match=r"driftline\[fast\]"):
        connect(KafkaConfig(client="confluent"))
