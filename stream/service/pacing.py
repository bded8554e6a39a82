"""Spreading background writes over time, so that they leave the feed its share of the GIL, the CPU and the network."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import replace

from state.checkpoint import Changes

_BYTES_PER_S = 60e6
_LONGEST_S = 10.0


class PacedWrites:
    """A queue of writes, which all of a worker's partitions share."""

    def __init__(self, background: Executor) -> None:
        self._background = background
        self._hurried = threading.Event()

    def submit(self, write: Callable[[Changes], None], changes: Changes) -> Future[None]:
        hurried, rate = self._hurried, max(_BYTES_PER_S, sum(chunk.size for chunk in changes.added) / _LONGEST_S)
        return self._background.submit(write, replace(changes, pause=lambda size: hurried.wait(size / rate)))

    def hurry(self) -> None:
        """Run the writes submitted so far at full speed, since someone waits for them."""
        self._hurried.set()
        self._hurried = threading.Event()
