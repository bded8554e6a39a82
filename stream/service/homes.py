"""On the direct route each key must stay on one partition, its home, or two models would learn half of it each."""

from collections.abc import Callable
from itertools import filterfalse

from state.errors import StoreUnavailableError
from stream.records import LATEST, Lookups
from stream.service.directory import HOMES, Directory
from stream.service.partition import Partition
from stream.service.stops import PartitionStoppedError

_RETRY_S = 10.0


class Homes:
    def __init__(self, directory: Directory, clock: Callable[[], float]) -> None:
        self._directory, self._clock = directory, clock
        self._retry_at = 0.0

    def check(self, partition: Partition, lookups: Lookups) -> None:
        """Claim each key before its first output. Those that the model has dropped are released through `lookups`."""
        latest = lookups.get(LATEST, {})
        if gone := [key for key, output in latest.items() if output is None and key in partition.homed]:
            partition.homed.difference_update(gone)
            lookups[HOMES] = dict.fromkeys(gone)
        new = [key for key in filterfalse(partition.homed.__contains__, latest) if latest[key] is not None]
        if not new or self._clock() < self._retry_at:
            return
        try:
            taken = self._directory.claim(sorted(new), partition.address.partition)
        except StoreUnavailableError:
            self._retry_at = self._clock() + _RETRY_S
            return
        if taken:
            key, home = taken
            raise PartitionStoppedError("key_split", f"{key!r} arrives here, but partition {home} has its model")
        partition.homed.update(new)
