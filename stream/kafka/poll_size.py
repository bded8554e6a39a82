"""How many records a poll may take. Counting alone would let large records make a batch huge and slow."""

from collections.abc import Sequence

from stream.records import Records

MAX_POLL_BYTES = 2 << 20
_SAMPLES = 64
_FIRST_RECORDS = 100


class PollSize:
    def __init__(self, most: int) -> None:
        self._most = most
        self.records = min(most, _FIRST_RECORDS)

    def learn(self, batches: Sequence[Records]) -> None:
        """The next records are likely to be as large as these."""
        count = sum(map(len, batches))
        if count >= min(self.records, _SAMPLES):
            sizes = [len(value) for records in batches for value in records.values[:: 1 + count // _SAMPLES]]
            self.records = max(1, min(self._most, MAX_POLL_BYTES * len(sizes) // (1 + sum(sizes))))
