"""Merging ordered lanes of items by event time, without ever reordering a lane."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from state.arrays import Ints

Item = TypeVar("Item")

EARLIEST, _LATEST = -(1 << 62), 1 << 62
_LOOKAHEAD = 3


@dataclass
class Lane(Generic[Item]):
    items: list[Item] = field(default_factory=list)
    times: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    caught_up: bool = False
    """Nothing more is known to be on its way."""

    def add(self, items: list[Item], times: Ints) -> None:
        self.items += items
        self.times = np.concatenate([self.times, times])

    def turns(self) -> Ints:
        """When each item's turn comes. One dated far ahead goes with its neighbours, or it would block the lane."""
        count = len(self.times)
        padded = np.append(self.times, [_LATEST] * _LOOKAHEAD)
        following = np.sort([padded[step : step + count] for step in range(1, _LOOKAHEAD + 1)], axis=0)
        turns: Ints = np.maximum.accumulate(np.minimum(self.times, following[_LOOKAHEAD // 2]))
        return turns if self.caught_up else turns[:-_LOOKAHEAD]


class Merged(NamedTuple, Generic[Item]):
    items: list[Item]
    turns: Ints


def take_merged(lanes: Sequence[Lane[Item]]) -> Merged[Item]:
    """Remove every item that no lane's backlog could precede. Of equal times, the earlier lane goes first."""
    turns = [lane.turns() if lane.items else lane.times for lane in lanes]
    waits = [
        (int(turns[n][-1]) if len(turns[n]) else EARLIEST - 1, n) for n, lane in enumerate(lanes) if not lane.caught_up
    ]
    horizon, slowest = min(waits, default=(_LATEST, len(lanes)))
    items: list[Item] = []
    for number, lane in enumerate(lanes):
        count = int(np.searchsorted(turns[number], horizon, "right" if number <= slowest else "left"))
        items += lane.items[:count]
        lane.items, lane.times, turns[number] = lane.items[count:], lane.times[count:], turns[number][:count]
    times = np.concatenate(turns)
    order = np.argsort(times, kind="stable")
    return Merged([items[place] for place in order.tolist()], times[order])
