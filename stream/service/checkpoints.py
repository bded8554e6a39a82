"""Writing one task's checkpoints off the event path, and only ever after a commit."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from state.checkpoint import Changes, Checkpoint, Manifest
from state.errors import CheckpointError, StoreConflictError, StoreUnavailableError
from state.stores import Store
from stream.service.pacing import PacedWrites
from stream.service.restore import is_ahead
from stream.task import Task

log = logging.getLogger("driftline")

_CHEAP_BYTES = 4 << 20
_BYTES_PER_EVENT = 1000
"""Writing this much takes about half as long as replaying an event."""


class Checkpointer:
    def __init__(self, store: Store, background: PacedWrites, now: float) -> None:
        self._store, self._background = store, background
        self._writing: Future[None] | None = None
        self._unsaved: Changes | None = None
        self._latest: Manifest | None = None
        self._events = 0
        self.must_claim = False
        self.started_at = -float("inf")
        self.saved_at = self._taken_at = now
        self.size = 0
        self.failing = False

    def claim_and_load(self) -> Checkpoint | None:
        """Start over, for a task that is about to be restored."""
        self.settle(wait=True)
        self._unsaved, self._latest, self.must_claim = None, None, True
        self._store.claim()
        self.must_claim = False
        return self._store.load()

    def settle(self, wait: bool = False) -> bool:
        """Take note of how the last write ended. False while it is still going."""
        if self._writing and (wait or self._writing.done()):
            if not self._writing.done():
                self.hurry()
            writing, self._writing = self._writing, None
            try:
                writing.result()
            except StoreUnavailableError as error:
                # The same changes go again, since a complete checkpoint would only add to a full store's trouble.
                log.warning("can't save a checkpoint, and will try again: %s", error)
                self.failing = True
            except StoreConflictError as error:
                log.warning("%s: writing it again in full", error)
                self._unsaved, self.must_claim = None, True
            else:
                self._unsaved, self.must_claim, self.failing, self.saved_at = None, False, False, self._taken_at
        return self._writing is None

    def hurry(self) -> None:
        self._background.hurry()

    def due(self, task: Task, every_s: float, now: float) -> bool:
        return self.settle() and (task.journal.drafting_changes or now - self.started_at >= every_s)

    def is_cheap(self, task: Task) -> bool:
        """Whether `finish` would take no time to speak of."""
        return not task.journal.drafting and self.size + task.journal.owed_effort() <= _CHEAP_BYTES

    def put_off(self, task: Task, events: int, longest_s: float, now: float) -> bool:
        """Skip a checkpoint that would cost more than the replay that it spares. `events` is a running count.

        The last manifest is written again in its place, which finds a store that is down or was emptied.
        """
        journal = task.journal
        if self._unsaved or self.must_claim or journal.complete_next or journal.drafting_changes or not self._latest:
            return False
        worth = _CHEAP_BYTES + _BYTES_PER_EVENT * (events - self._events)
        if now - self._taken_at + (now - self.started_at) > longest_s or journal.owed_effort() <= worth:
            return False
        self.started_at = now
        self._writing = self._background.submit(self._write, Changes(self._latest, []))
        return True

    def start(
        self, task: Task, now: float, still_owner: Callable[[], bool], allowance: float = math.inf, events: int = 0
    ) -> None:
        """Copy more of `task`, all of whose work Kafka has committed, and write it once all is copied.

        Idle tasks too, which finds an emptied store.
        """
        self.started_at = now
        if self._unsaved is None:
            if self.must_claim and not task.journal.complete_next:
                task.journal.start_over()
            if (changes := task.draft_changes(allowance)) is None:
                return
            self._unsaved, self._latest, self._taken_at, self._events = changes, changes.manifest, now, events
            self.size = changes.manifest.size
        if self.must_claim and not still_owner():
            return
        self._writing = self._background.submit(partial(self._write, claim=self.must_claim), self._unsaved)

    def finish(self, task: Task, now: float, still_owner: Callable[[], bool]) -> None:
        """Save before leaving. A second try covers changes that were owed, or a store that had been emptied."""
        self.settle(wait=True)
        for _ in range(2):
            owed = self._unsaved is not None
            self.start(task, now, still_owner)
            self.settle(wait=True)
            if self._unsaved is not None or not (owed or self.must_claim):  # Unreachable, or all saved.
                break

    def _write(self, changes: Changes, claim: bool = False) -> None:
        if claim:
            self._store.claim()
            with suppress(CheckpointError):  # What is damaged is best replaced.
                if (stored := self._store.load()) and is_ahead(stored.manifest, changes.manifest):
                    raise StoreConflictError("Redis holds a later checkpoint")
        self._store.save(changes)
