"""Writing one task's checkpoints off the event path, and only ever after a commit."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor, Future

from state.checkpoint import Changes
from state.errors import StoreConflictError, StoreUnavailableError
from state.stores import Store
from stream.task import Task

log = logging.getLogger("driftline")


class Checkpointer:
    def __init__(self, store: Store, background: Executor, now: float) -> None:
        self.store = store
        self._background = background
        self._writing: Future[None] | None = None
        self._unsaved: Changes | None = None
        self._must_claim = False
        self.started_at = -float("inf")
        self.saved_at = self._taken_at = now
        self.size = 0
        self.failing = False

    def settle(self, now: float, wait: bool = False) -> bool:
        """Take note of how the last write ended. False while it is still going."""
        if self._writing is None:
            return True
        if not (wait or self._writing.done()):
            return False
        writing, self._writing = self._writing, None
        try:
            writing.result()
        except StoreUnavailableError as error:
            # The same changes go again, since a complete checkpoint would only add to a full store's trouble.
            log.warning("can't save a checkpoint, and will try again: %s", error)
            self.failing = True
        except StoreConflictError as error:
            log.warning("%s: writing it again in full", error)
            self._unsaved, self._must_claim = None, True
        else:
            assert self._unsaved is not None
            self.size = sum(entry.size for entry in self._unsaved.manifest.chunks)
            self._unsaved, self._must_claim, self.failing, self.saved_at = None, False, False, self._taken_at
        return True

    def start(self, task: Task, now: float, still_owner: Callable[[], bool]) -> None:
        """Begin to save `task`, all of whose work Kafka has committed. Idle tasks too, which finds an emptied store."""
        self.started_at = now
        if self._must_claim and not still_owner():
            return
        if self._unsaved is None:
            if self._must_claim:
                task.journal.start_over()
            self._unsaved, self._taken_at = task.changes(), now
        self._writing = self._background.submit(self._write, self._unsaved, self._must_claim)

    def _write(self, changes: Changes, claim: bool) -> None:
        if claim:
            self.store.claim()
        self.store.save(changes)
