"""What a worker does with each thing that it can find at a restore."""

import msgspec
import pytest

from stream.kafka.client import Position
from stream.service import stops
from stream.service.commit import stamp_of
from tests.simulation import oracle
from tests.simulation.scene import INPUT, Scene, offset_of


def test_a_new_pipeline_fixes_its_start_and_its_backlog():
    scene = Scene.running()
    stamp = stamp_of(scene.offsets[INPUT])
    assert (stamp.topic_id, stamp.partitions, stamp.start) == (scene.broker.topics["ticks"].id, 1, 0)
    scene.goes_on()
    assert [one["catch_up"] for one in scene.predictions] == [True] * 5 + [False] * 3


def test_a_checkpoint_behind_kafka_is_replayed_in_silence():
    scene = Scene.running()
    scene.crash_ahead_of_checkpoint()
    assert offset_of(scene.redis.checkpoint(0)) < scene.offsets[INPUT].offset
    scene.restart()
    scene.goes_on()


def test_a_flush_after_retention_loses_nothing():
    scene = Scene.running()
    scene.crash_ahead_of_checkpoint()
    scene.broker.log(INPUT).trim(5)
    scene.redis.flush()
    scene.restart()
    scene.goes_on()


def test_with_no_stored_state_the_whole_log_rebuilds_it():
    scene = Scene.running()
    scene.shut_down()
    scene.redis.flush()
    scene.lose_snapshots()
    scene.restart()
    scene.goes_on()


def lose_all_state(scene):
    scene.redis.flush()
    scene.lose_snapshots()
    scene.broker.log(INPUT).trim(1)


def expire_offsets(scene):
    scene.offsets.clear()


def leave_only_outputs(scene):
    lose_all_state(scene)
    expire_offsets(scene)


def rewind_offsets(scene):
    known = (each for each in scene.broker.ever_committed if isinstance(each, tuple))
    scene.offsets[INPUT] = min(position for _, position in known)


def unstamp_offsets(scene):
    scene.offsets[INPUT] = Position(8, "")


def trim_past_checkpoint(scene):
    scene.broker.log(INPUT).trim(6)


def trim_past_offset(scene):
    scene.tick(2)
    scene.broker.log(INPUT).trim(9)


def recreate_topic(scene):
    del scene.broker.topics["ticks"]
    scene.broker.create("ticks", 1)


def add_partition(scene):
    scene.broker.widen("ticks", 2)


def compact_a_record(scene):
    scene.broker.log(INPUT).messages[6] = None


def damage_checkpoint(scene):
    scene.redis.hashes[0]["manifest"] += b"!"


MISHAPS = {
    lose_all_state: "state_lost",
    expire_offsets: "offsets_lost",
    leave_only_outputs: "offsets_lost",
    rewind_offsets: "offsets_reset",
    unstamp_offsets: "offsets_reset",
    trim_past_checkpoint: "input_lost",
    trim_past_offset: "input_lost",
    recreate_topic: "topic_changed",
    add_partition: "partitions_changed",
    compact_a_record: "input_changed",
    damage_checkpoint: "state_unreadable",
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_what_cannot_be_resumed_exactly_stops(mishap):
    scene = Scene.running()
    scene.crash_ahead_of_checkpoint()
    mishap(scene)
    scene.restart()
    scene.has_stopped(MISHAPS[mishap])


@pytest.mark.parametrize("mishap", [trim_past_offset, recreate_topic, add_partition])
def test_a_running_worker_stops_too(mishap):
    scene = Scene.running()
    scene.tick(3)
    scene.run(1)
    mishap(scene)
    scene.run(8)
    scene.has_stopped(MISHAPS[mishap])


def test_every_stop_reason_has_a_scenario():
    elsewhere = {"settings_changed", "route_changed", "control_lost", "key_split"}
    assert {*MISHAPS.values(), *elsewhere} == set(stops._REMEDIES)


def test_a_lost_erasure_stops():
    scene = Scene.running()
    scene.redis.down = True
    scene.erase("AAA")
    scene.run(6)
    scene.processes[0].kill()
    scene.redis.down = False
    scene.redis.flush()
    scene.lose_snapshots()
    del scene.broker.topics["p.control"]
    scene.restart()
    scene.run(100)
    scene.has_stopped("control_lost")


def test_a_config_that_needs_another_route_stops():
    scene = Scene.running()
    scene.restart({"merge": True})
    scene.has_stopped("route_changed")


def test_a_changed_setting_is_refused_by_name():
    scene = Scene.running()
    scene.restart({"lags": 5})
    assert "`lags` is 5" in scene.has_stopped("settings_changed")


def test_a_changed_setting_is_refused_when_only_the_log_is_left():
    scene = Scene.running()
    scene.shut_down()
    scene.redis.flush()
    scene.lose_snapshots()
    scene.restart({"lags": 5})
    scene.has_stopped("settings_changed")


def test_wiring_changes_freely():
    scene = Scene.running()
    scene.restart({"predictions_topic": "elsewhere"})
    scene.tick(2)
    scene.run(3)
    assert not scene.stops
    assert [one["ready"] for one in scene.predictions] == [True, True]


def test_a_changed_default_keeps_the_stored_value():
    scene = Scene.running()
    scene.shut_down()
    pipelines, first = scene.config.pipelines, scene.pipeline
    upgraded = msgspec.structs.replace(first.definition, resolved=first.definition.resolved | {"coverage": 0.5})
    pipelines["p"] = type(first)(first.name, first.wiring, upgraded)
    scene.restart()
    pipelines["p"] = first
    scene.goes_on()


def test_a_compacted_input_is_copied_so_that_compaction_takes_nothing():
    scene = Scene.running(topic_settings={"cleanup.policy": "compact"})
    scene.shut_down()
    scene.redis.flush()
    scene.lose_snapshots()
    log = scene.broker.log(INPUT)
    whole, log.messages[:4] = log.messages[:4], [None] * 4
    scene.restart()
    log.messages[:4] = whole
    scene.goes_on()


def test_a_checkpoint_of_another_lineage_is_passed_over():
    other, scene = Scene(), Scene.running()
    other.tick(2, "ZZZ")
    other.restart()
    scene.shut_down()
    scene.redis.hashes = other.redis.hashes
    scene.restart()
    scene.goes_on()


def test_an_erasure_survives_a_rebuild():
    scene = Scene.running()
    scene.erase("AAA")
    scene.run(8)
    assert "AAA" not in scene.redis.hashes["latest"]
    scene.tick(2)
    scene.run(2)
    scene.shut_down()
    scene.redis.flush()
    scene.lose_snapshots()
    scene.restart()
    scene.goes_on()


def test_retention_may_pass_offsets_that_hold_no_record():
    scene = Scene.running()
    scene.broker.log(INPUT).messages += [None, None]
    scene.run(12)
    scene.shut_down()
    scene.broker.log(INPUT).trim(7)
    scene.restart()
    scene.goes_on()


def test_a_replay_that_retention_overtakes_goes_on_from_the_snapshot():
    scene = Scene.running()
    older = scene.redis.backup()
    scene.tick(3)
    scene.run(12)
    scene.shut_down()
    scene.redis.hashes = older
    scene.traps["claim", "redis_reply_lost"] = lambda _: scene.broker.log(INPUT).trim(8)
    scene.restart()
    scene.goes_on()


def test_the_feed_outlasts_redis_up_to_the_bound_then_pauses_and_resumes():
    scene = Scene.running()
    scene.redis.down = True
    scene.run(10)
    scene.tick(2)
    scene.run(20)
    assert len(scene.predictions) == 7
    scene.tick(2)
    scene.run(20)
    assert len(scene.predictions) == 7
    scene.redis.down = False
    scene.goes_on()
    assert len(scene.predictions) == 12


def test_unreachable_redis_is_not_taken_for_empty():
    scene = Scene.running()
    scene.shut_down()
    scene.lose_snapshots()
    scene.broker.log(INPUT).trim(5)
    scene.redis.down = True
    scene.restart()
    scene.redis.down = False
    scene.goes_on()


def test_an_emptied_redis_is_filled_again():
    scene = Scene.running()
    scene.redis.flush()
    scene.run(12)
    assert scene.redis.checkpoint(0)
    scene.goes_on()


def test_the_latest_output_follows_a_commit_whose_reply_was_lost():
    scene = Scene.running()
    scene.tick()
    scene.rates = {"commit_delayed": 1}
    scene.run(1)
    scene.rates = {}
    scene.broker.end("driftline.p.0", "committed")
    scene.run(8)
    assert scene.redis.hashes["latest"]["AAA"] == oracle.published(scene)[5][1]


def test_a_shutdown_saves_to_a_redis_that_just_came_back_empty():
    scene = Scene.running()
    scene.redis.down = True
    scene.run(8)
    scene.redis.flush()
    scene.redis.down = False
    scene.shut_down()
    oracle.check(scene)
