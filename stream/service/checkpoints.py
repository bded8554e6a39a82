"""Writing one task's checkpoints off the event path, and only ever after a commit."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress

from state.checkpoint import Changes, Checkpoint
from state.errors import CheckpointError, StoreConflictError, StoreUnavailableError
from state.stores import Store
from stream.service.restore import is_ahead
from stream.task import Task

log = logging.getLogger("driftline")


class Checkpointer:
    def __init__(self, store: Store, background: Executor, now: float) -> None:
        self._store, self._background = store, background
        self._writing: Future[None] | None = None
        self._unsaved: Changes | None = None
        self.must_claim = False
        self.started_at = -float("inf")
        self.saved_at = self._taken_at = now
        self.size = 0
        self.failing = False

    def claim_and_load(self) -> Checkpoint | None:
        """Start over, for a task that is about to be restored."""
        self.settle(wait=True)
        self._unsaved, self.must_claim = None, True
        self._store.claim()
        self.must_claim = False
        return self._store.load()

    def settle(self, wait: bool = False) -> bool:
        """Take note of how the last write ended. False while it is still going."""
        if self._writing and (wait or self._writing.done()):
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

    def start(self, task: Task, now: float, still_owner: Callable[[], bool]) -> None:
        """Begin to save `task`, all of whose work Kafka has committed. Idle tasks too, which finds an emptied store."""
        self.started_at = now
        if self.must_claim and not still_owner():
            return
        if self._unsaved is None:
            if self.must_claim:
                task.journal.start_over()
            self._unsaved, self._taken_at = task.changes(), now
            self.size = sum(entry.size for entry in self._unsaved.manifest.chunks)
        self._writing = self._background.submit(self._write, self._unsaved, self.must_claim)

    def finish(self, task: Task, now: float, still_owner: Callable[[], bool]) -> None:
        """Save before leaving. A second try covers changes that were owed, or a store that had been emptied."""
        self.settle(wait=True)
        for _ in range(2):
            owed = self._unsaved is not None
            self.start(task, now, still_owner)
            self.settle(wait=True)
            if self._unsaved is not None or not (owed or self.must_claim):  # Unreachable, or all saved.
                break

    def _write(self, changes: Changes, claim: bool) -> None:
        if claim:
            self._store.claim()
            with suppress(CheckpointError):  # What is damaged is best replaced.
                if (stored := self._store.load()) and is_ahead(stored.manifest, changes.manifest):
                    raise StoreConflictError("Redis holds a later checkpoint")
        self._store.save(changes)
