"""On the direct route each key must stay on one partition, its home, or two models would learn half of it each."""

from collections.abc import Callable
from itertools import filterfalse

from state.errors import StoreUnavailableError
from stream.records import LATEST, Lookups
from stream.service.directory import HOMES, Directory, Publisher
from stream.service.partition import Partition
from stream.service.stops import PartitionStoppedError

_RETRY_S = 10.0


class Homes:
    def __init__(self, directory: Directory, publisher: Publisher, clock: Callable[[], float]) -> None:
        self._directory, self._publisher, self._clock = directory, publisher, clock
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
        # A release that is still on its way will undo the claim, so the key's next output claims again.
        partition.homed.update(key for key in new if not self._publisher.owes(HOMES, key))
