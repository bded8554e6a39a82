"""What the worker and the sequencer share: a stay in a group, which any Kafka error ends."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

from state.stores import Store
from stream.kafka.client import BrokerError, Client
from stream.service.directory import Directory
from stream.service.group import Session

log = logging.getLogger("driftline")

POLL_S = 0.1
SURVEY_S = 5.0


@dataclass(frozen=True)
class Surroundings:
    """All that a loop touches outside itself."""

    connect: Callable[[], Client]
    client: Client
    """The loop's own. Another thread connects anew."""
    store: Callable[[int], Store]
    directory: Directory
    background: Callable[[], Executor]
    """Makes a queue of jobs that run in order, off the loop."""
    clock: Callable[[], float]
    wall_clock: Callable[[], float]


class GroupLoop(ABC):
    def __init__(self, name: str, around: Surroundings) -> None:
        self.name, self._around = name, around
        self.commits = self.aborts = 0
        self._session: Session | None = None

    def step(self) -> bool:
        """One turn of the loop. False if it should wait before the next."""
        try:
            self._session = self._session or self._join()
            if self._session is None:
                return False
            self._turn(self._session)
        except BrokerError as error:
            log.warning("%s: %s; joining the group again", self.name, error)
            self.aborts += self._session is not None
            self._leave()
            return False
        return True

    def ready_to_leave(self) -> bool:
        """Announces `close`. False while further turns would shorten the gap that leaving makes in the feed."""
        return True

    def close(self) -> None:
        self._leave()

    def _leave(self) -> None:
        self._forget()
        if self._session:
            self._session.close()
            self._session = None
        self._around.client.close()

    @abstractmethod
    def _join(self) -> Session | None:
        """None while there is nothing to join."""

    @abstractmethod
    def _turn(self, session: Session) -> None: ...

    @abstractmethod
    def _forget(self) -> None:
        """Stop trusting memory, which may be ahead of Kafka."""
