"""Which route a feed takes, the order of the merge, and clock records."""

import json

import pytest

from stream.kafka.client import Address
from stream.records import Kind
from tests.simulation import oracle
from tests.simulation.scene import Scene
from tests.simulation.world import EPOCH_S


def merged_times(scene):
    """Of the one symbol in use, which is on one partition of the sequenced topic."""
    logs = (oracle.records_in(scene, address) for address in scene.broker.addresses("p.sequenced"))
    return [json.loads(value)["ts"] - EPOCH_S for records in logs for value in records.values]


def put(scene, partition, *times):
    for ts in times:
        scene.tick(partition=partition, ts=ts)


@pytest.mark.parametrize("keyed", [True, False])
def test_a_symbol_on_two_partitions_at_the_first_start_is_merged(keyed):
    scene = Scene(2)
    for ts in range(8):
        scene.tick(partition=ts % 2, ts=ts, keyed=keyed)
    scene.restart()
    assert [one["ts_us"] // 10**6 - EPOCH_S for one in scene.predictions] == list(range(8))
    scene.goes_on()


def test_a_symbol_that_later_reaches_a_second_partition_stops_it():
    scene = Scene(2)
    scene.tick(3, partition=0)
    scene.restart()
    scene.tick(3, partition=1)
    scene.run(5)
    assert scene.stops == {("key_split", "'AAA' arrives here, but partition 0 has its model")}
    assert len(scene.predictions) == 3


def test_the_merge_waits_for_a_backlog():
    scene = Scene(2, merge=True)
    put(scene, 0, *range(0, 40, 2))
    put(scene, 1, *range(1, 40, 2))
    scene.batch_records, scene.stalled = 4, {Address("ticks", 1)}
    scene.restart()
    assert merged_times(scene) == []
    scene.stalled.clear()
    scene.run(25)
    assert merged_times(scene) == list(range(40))


def test_the_merge_passes_an_idle_partition():
    scene = Scene(2, merge=True)
    put(scene, 0, 1, 2, 3)
    scene.restart()
    assert merged_times(scene) == [1, 2, 3]


def test_one_record_dated_tomorrow_blocks_nothing():
    scene = Scene(2, merge=True)
    put(scene, 0, 0, 86_400, *range(2, 40, 2))
    put(scene, 1, *range(1, 40, 2))
    scene.restart()
    times = merged_times(scene)
    assert times.index(86_400) < 6
    times.remove(86_400)
    assert sorted(times) == list(range(40))
    assert max(abs(place - ts) for place, ts in enumerate(times)) <= 2


def clock_records(scene):
    return oracle.records_in(scene, Address("p.sequenced", 0)).kinds.count(Kind.CLOCK)


def test_clock_records_close_a_bar_on_a_quiet_live_feed():
    scene = Scene(merge=True, bar="5s", horizon=1)
    scene.restart()
    scene.tick(ts=scene.now)
    scene.run(10)
    assert clock_records(scene)
    assert scene.predictions
    scene.shut_down()
    oracle.check(scene, complete=False)


def test_history_that_pauses_closes_no_bar():
    scene = Scene(merge=True, bar="5s", horizon=1)
    scene.restart()
    scene.tick(ts=-86_400)
    scene.run(100)
    assert (clock_records(scene), scene.predictions) == (0, [])


def test_a_sequencer_whose_offsets_expired_stops():
    scene = Scene.running(merge=True)
    scene.shut_down()
    scene.broker.groups[scene.pipeline.sequencer_group].offsets.clear()
    scene.restart()
    scene.has_stopped("offsets_lost")


def test_a_sequencer_that_retention_overtakes_stops():
    scene = Scene.running(merge=True)
    scene.tick(2)
    scene.broker.log(Address("ticks", 0)).trim(6)
    scene.run(3)
    scene.has_stopped("input_lost")
