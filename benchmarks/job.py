"""What a pipeline kind tells the harness: its events, its settings and its peer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars

from state.arrays import Ints

Message = tuple[bytes, bytes]  # Key and value.
START_US = 1_700_000_040_000_000  # On a whole minute.


@dataclass(frozen=True)
class Job:
    kind: str
    events: Callable[[int, int], polars.DataFrame]
    """Seeded events, given their count and the number of keys."""
    key: str
    settings: Callable[[int], str]
    """TOML for this many keys. All else is left at its default."""
    size: int
    """Events that keep driftline busy for a few seconds."""
    peer_size: int
    """The same for the River loop."""
    crowd_size: int | None = None
    """Events for both when keys are many, so that both meet the same share of new keys."""
    most_keys: int = 100_000
    partitions: int = 4
    open_per_key: int = 0
    """Each event gets one output, except for at most this many of a key's last."""

    @property
    def peer(self) -> str:
        return f"benchmarks.peers.river_{self.kind}"

    def pipeline(self, keys: int) -> str:
        return f'kind = "{self.kind}"\n{self.settings(keys)}\n'

    def messages(self, count: int, keys: int) -> list[Message]:
        events = self.events(count, keys)
        return list(zip(events[self.key].cast(polars.Binary).to_list(), as_lines(events).splitlines(), strict=True))


def as_lines(events: polars.DataFrame) -> bytes:
    return events.write_ndjson().encode()


def draw_keys(random: np.random.Generator, count: int, keys: int) -> Ints:
    """Each key once, and then keys at random."""
    return np.r_[np.arange(keys), random.integers(keys, size=max(0, count - keys))][:count]


def named(prefix: str, numbers: Ints) -> polars.Series:
    return polars.Series([f"{prefix}{number:03}" for number in range(numbers.max() + 1)]).gather(numbers)


def bunches(labels: polars.Series, size: int) -> list[list[int]]:
    """Places of `size` successive events with one label, in the order the bunches fill. Unfilled ones are dropped."""
    places = labels.to_frame("label").with_row_index("place")
    grouped = places.group_by("label", turn=polars.int_range(polars.len()).over("label") // size).agg("place")
    filled = grouped.filter(polars.col("place").list.len() == size)
    return filled.sort(polars.col("place").list.last())["place"].to_list()
