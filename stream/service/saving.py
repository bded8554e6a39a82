"""Sharing a worker's time between its feed and the copying of state: a slice a turn, of one partition at a time."""

from collections.abc import Callable, Collection, Iterable
from functools import partial

from stream.config import RedisConfig
from stream.service.partition import Partition, Progress

BUSY_POLL_S = 0.005
COPIED_BYTES_PER_S = 100e6
_SHARE_OF_A_TURN = 0.1
_SLOWEST_PACE = 0.1
_MOST_STRETCH = 12
_LONGEST_FAREWELL_S = 20.0


class Saver:
    def __init__(
        self, redis: RedisConfig, clock: Callable[[], float], still_owns: Callable[[Partition, Progress], bool]
    ) -> None:
        self._redis, self._clock, self._still_owns = redis, clock, still_owns
        self._turned_at, self._pace = 0.0, 1.0
        self._leaving_since: float | None = None
        self.busy = False
        """There is more to copy, so the loop shouldn't wait long for input."""

    def turn(self, partitions: Iterable[Partition], snapshot_every_s: float, now: float) -> None:
        """All work of the live partitions must be committed."""
        turn_s = min(now - self._turned_at, 1.0) if self.busy else BUSY_POLL_S
        self._turned_at, self.busy = now, False
        due = [(each, live) for each in partitions if (live := each.live) and self._due(each, snapshot_every_s, now)]
        if not due:
            return
        due.sort(key=lambda pair: (not pair[1].task.journal.drafting, pair[0].checkpoints.started_at))
        began, share_s = self._clock(), _SHARE_OF_A_TURN * turn_s
        allowance = self._pace * COPIED_BYTES_PER_S * max(turn_s, BUSY_POLL_S)
        for partition, progress in due:
            self._copy(partition, progress, snapshot_every_s, allowance, now)
            if progress.task.journal.drafting or self._clock() > began + share_s:
                self.busy = True
                break
        # Copying into memory that the system has yet to supply can be ten times slower.
        slow = self._clock() - began > share_s and self._leaving_since is None
        self._pace = max(self._pace / 2, _SLOWEST_PACE) if slow else min(1.25 * self._pace, 1.0)

    def ready_to_leave(self, partitions: Collection[Partition], now: float) -> bool:
        """From the first call on it saves at full speed, so that little is left to save once the feed has stopped."""
        if self._leaving_since is None:
            if all(each.checkpoints.is_cheap(each.live.task) for each in partitions if each.live):
                return True
            self._leaving_since = now
        waiting = [each for each in partitions if each.live and self._owes_farewell(each)]
        for partition in waiting:
            partition.checkpoints.hurry()
        self.busy |= bool(waiting)
        return not waiting or now - self._leaving_since > _LONGEST_FAREWELL_S

    def _owes_farewell(self, partition: Partition) -> bool:
        since, checkpoints = self._leaving_since, partition.checkpoints
        return since is not None and checkpoints.saved_at < since and not checkpoints.failing

    def _due(self, partition: Partition, snapshot_every_s: float, now: float) -> bool:
        return self._checkpoint_due(partition, now) or self._snapshot_due(partition, snapshot_every_s, now)

    def _checkpoint_due(self, partition: Partition, now: float) -> bool:
        assert partition.progress is not None
        every_s = 0.0 if self._owes_farewell(partition) else self._redis.checkpoint_every_s
        return partition.checkpoints.due(partition.progress.task, every_s, now)

    def _snapshot_due(self, partition: Partition, every_s: float, now: float) -> bool:
        assert partition.progress is not None
        return partition.snapshots.due(partition.progress.task, partition.checkpoints.size, every_s, now)

    def _copy(
        self, partition: Partition, progress: Progress, snapshot_every_s: float, allowance: float, now: float
    ) -> None:
        task, checkpoints, events = progress.task, partition.checkpoints, partition.counts.events
        still_owns = partial(self._still_owns, partition, progress)
        if not task.journal.drafting_copy and self._checkpoint_due(partition, now):
            if checkpoints.must_claim:
                partition.homed.clear()  # Redis may have lost those too.
            # The snapshots' interval lies well within the input's retention.
            longest_s = min(
                _MOST_STRETCH * self._redis.checkpoint_every_s, self._redis.max_outage_s / 4, snapshot_every_s
            )
            if self._owes_farewell(partition) or not checkpoints.put_off(task, events, longest_s, now):
                checkpoints.start(task, now, still_owns, allowance, events)
        if (task.journal.drafting_copy or not task.journal.drafting) and self._snapshot_due(
            partition, snapshot_every_s, now
        ):
            partition.snapshots.start(task, now, still_owns, allowance)
