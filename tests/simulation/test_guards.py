"""Each guard is cut out of the running code in turn, and a scenario or the simulation must notice."""

import inspect
import textwrap
from functools import partial

import pytest

from state.journal import Journal
from stream.sequencer import clock, merge
from stream.sequencer.stage import Sequencer
from stream.service import commit, restore, snapshots
from stream.service.checkpoints import Checkpointer
from stream.service.group import Session
from stream.service.homes import Homes
from stream.service.loop import GroupLoop
from stream.service.partition import Progress
from stream.service.restorer import Restorer
from stream.service.worker import Worker
from tests.simulation import test_restore as restores
from tests.simulation import test_sequencing as sequencing
from tests.simulation import test_zombies as zombies
from tests.simulation.seeds import simulate


def seeds():
    for seed in range(300):
        simulate(seed)


def stop_after(mishap):
    return partial(restores.test_what_cannot_be_resumed_exactly_stops, mishap)


_COMMIT = "session.commit(messages, offsets)"
GUARDS = {
    "a warm task's stamp": (Restorer._progress, " and warm.task.stamp == committed", "", seeds),
    "membership fencing": (
        Session.commit,
        "offsets, self._membership",
        "offsets, self._membership._replace(generation=-1)",
        zombies.test_a_zombie_cannot_commit_what_it_polled,
    ),
    "confirm before commit": (commit.commit, "producer.confirm()", "pass", seeds),
    "checkpoint only after commit": (
        Worker._process,
        _COMMIT,
        f"[each.checkpoints.start(at.task, 0, lambda: True) for each, at, _ in done]; {_COMMIT}",
        seeds,
    ),
    "latest only after commit": (
        Worker._process,
        _COMMIT,
        f"[overlay(self._publisher.pending, work.lookups) for *_, work in done]; {_COMMIT}",
        seeds,
    ),
    "distrust after a rebalance": (Worker._take, "self._forget()", "pass", seeds),
    "a new producer after an error": (GroupLoop.step, "self._leave()", "pass", seeds),
    "start over after a conflict": (
        Checkpointer.start,
        "task.journal.start_over()",
        "pass",
        restores.test_an_emptied_redis_is_filled_again,
    ),
    "a row that changes during a snapshot": (Journal._collect, "self._copying.owe(name, rows)", "pass", seeds),
    "erasure replay": (
        Progress.advance,
        "self._past_erasures(control)",
        "iter(())",
        restores.test_an_erasure_survives_a_rebuild,
    ),
    "lineage": (
        restore.resumed_task,
        " and stamp.lineage == committed.lineage",
        "",
        restores.test_a_checkpoint_of_another_lineage_is_passed_over,
    ),
    "still the owner": (
        Checkpointer.start,
        "not still_owner()",
        "False",
        zombies.test_a_zombie_that_shuts_down_leaves_its_successor_the_store,
    ),
    "skipping markers": (
        Worker._process,
        "progress.task.skip_to(position())",
        "pass",
        restores.test_retention_may_pass_offsets_that_hold_no_record,
    ),
    "skipping markers in a replay": (Progress.advance, "self.task.skip_to(self.committed.offset)", "pass", seeds),
    "the digest": (restore.check_replayed, "replayed != committed", "False", stop_after(restores.compact_a_record)),
    "topic identity": (
        restore.check_same_topic,
        " or topic.id != stamp.topic_id",
        "",
        stop_after(restores.recreate_topic),
    ),
    "partition count": (restore.check_topic, "!= stamp.partitions", "< 0", stop_after(restores.add_partition)),
    "no silent fresh start": (Restorer._first_task, "if has_state or", "if 0 and", stop_after(restores.expire_offsets)),
    "unreachable is not empty": (
        Restorer._stored,
        "raise unavailable from None",
        "raise",
        restores.test_unreachable_redis_is_not_taken_for_empty,
    ),
    "the outage bound": (
        Worker._tend,
        "overdue = checkpoints.failing",
        "overdue = False",
        restores.test_the_feed_outlasts_redis_up_to_the_bound_then_pauses_and_resumes,
    ),
    "restore again when overtaken": (
        Worker._fell_off_log,
        "if bounds and",
        "if False and",
        restores.test_a_replay_that_retention_overtakes_goes_on_from_the_snapshot,
    ),
    "a second look before a stop": (
        Restorer.restore,
        "!= position",
        "is False",
        zombies.test_a_zombie_woken_in_a_restore_raises_no_false_alarm,
    ),
    "the sequencer's second look": (
        Sequencer._turn,
        "self._was_replaced(session)",
        "False",
        zombies.test_a_zombie_sequencer_raises_no_false_alarm,
    ),
    "snapshots only go forwards": (
        snapshots.write_snapshot,
        "if only_forwards",
        "if False",
        zombies.test_a_zombie_does_not_take_the_snapshot_back,
    ),
    "checkpoints only go forwards": (
        Checkpointer._write,
        "is_ahead(stored.manifest, changes.manifest)",
        "False",
        zombies.test_a_zombie_does_not_take_the_checkpoint_back,
    ),
    "one home for a key": (
        Homes.check,
        "if taken:",
        "if False:",
        sequencing.test_a_symbol_that_later_reaches_a_second_partition_stops_it,
    ),
    "the merge waits": (
        merge.take_merged,
        "not lane.caught_up",
        "False",
        sequencing.test_the_merge_waits_for_a_backlog,
    ),
    "a record dated tomorrow": (
        merge.Lane.turns,
        "following[_LOOKAHEAD // 2]",
        "self.times",
        sequencing.test_one_record_dated_tomorrow_blocks_nothing,
    ),
    "no clock on history": (
        clock.FeedClock.saw,
        "< _LIVE_WITHIN_S",
        ">= 0",
        sequencing.test_history_that_pauses_closes_no_bar,
    ),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_removing_a_guard_is_noticed(guard, monkeypatch):
    function, present, without, notices = GUARDS[guard]
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(present) == 1, "the guard has moved"
    names = dict(function.__globals__)
    exec(source.replace(present, without), names)
    monkeypatch.setattr(function, "__code__", names[function.__name__].__code__)
    with pytest.raises(AssertionError) as caught:
        notices()
    assert isinstance(caught.value.__cause__, AssertionError | None), "the cut broke the code, not the guarantee"
