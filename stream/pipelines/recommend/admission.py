"""From decoded events to rows. Evictions fall at the same events, and requests see the same rows, in any batching."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import nan

import numpy as np

from learners.recommend.catalog import FOLLOW, LINK, REQUEST, RESTORE, TOUCH, UNFOLLOW, UNLINK, Interactions, Members
from learners.recommend.clock import Times
from learners.recommend.ranking import Asks
from learners.recommend.recommender import Recommender
from state.arrays import Ints
from state.table import ABSENT
from stream.decoding.interactions import Interaction
from stream.pipelines.recommend.settings import LOOKUPS, PipelineSettings


def key_prefix(scope: str) -> str:
    """A user's or item's key is its id, after its scope and a slash if it has one."""
    return scope and scope.replace("%", "%25").replace("/", "%2F") + "/"


class _Newcomers:
    """The keys that a batch teaches about in one table, each with its event, and whether it is the event's target."""

    def __init__(self, members: Members, named: list[tuple[int, bool, str]]) -> None:
        self.members, self._named = members, named
        self._events = [event for event, _, _ in named]
        self._first_at: dict[str, int] = {}

    def _between(self, start: int, stop: int) -> list[tuple[int, bool, str]]:
        return self._named[bisect_left(self._events, start) : bisect_left(self._events, stop)]

    def fitting(self, start: int, stop: int) -> int:
        """The first event that needs an eviction, or `stop`."""
        named = self._between(start, stop)
        count = self.members.table.fitting([key for _, _, key in named])
        return named[count][0] if count < len(named) else stop

    def admit(self, model: Recommender, span: slice, scopes: Ints, times: Times, own: Ints, target: Ints) -> None:
        named, known = self._between(span.start, span.stop), self.members.table.rows
        self._first_at = {key: event for event, _, key in reversed(named) if key not in known}
        if named:
            event_list, target_list, keys = zip(*named, strict=True)
            events, is_target = np.array(event_list), np.array(target_list)
            rows = self.members.admit(list(keys), scopes[events])
            model.note_activity(self.members, rows, times.ts_us[events], times.serial[events])
            own[events[~is_target] - span.start] = rows[~is_target]
            target[events[is_target] - span.start] = rows[is_target]

    def row(self, key: str, event: int) -> int:
        """As of that event."""
        return self.members.table.rows.get(key, ABSENT) if self._first_at.get(key, -1) < event else ABSENT


class Admission:
    def __init__(
        self,
        model: Recommender,
        settings: PipelineSettings,
        events: Sequence[Interaction],
        prefixes: Sequence[str],
        kinds: Ints,
        scopes: Ints,
        times: Times,
    ) -> None:
        self._model, self._events, self._prefixes = model, events, prefixes
        self._kinds, self._scopes, self._times = kinds, scopes, times
        self._weights = np.array([settings.actions.get(event.action or "", 1.0) for event in events])
        self._ratings = np.array([nan if event.rating is None else event.rating for event in events])
        self._lengths = np.array([settings.list_length if event.count is None else event.count for event in events])
        self._lengths[(kinds >= LINK) & (kinds <= RESTORE) | [event.action in LOOKUPS for event in events]] = 0
        users, items = [], []
        for place, (kind, prefix, event) in enumerate(zip(kinds.tolist(), prefixes, events, strict=True)):
            if kind in (TOUCH, FOLLOW, UNFOLLOW):
                users.append((place, False, f"{prefix}{event.user}"))
            if kind in (FOLLOW, UNFOLLOW):
                users.append((place, True, f"{prefix}{event.target}"))
            elif kind != REQUEST:
                items.append((place, False, f"{prefix}{event.item}"))
                if kind in (LINK, UNLINK):
                    items.append((place, True, f"{prefix}{event.target}"))
        self.users, self.items = _Newcomers(model.catalog.users, users), _Newcomers(model.catalog.items, items)

    def spans(self, start: int, stop: int) -> Iterator[tuple[slice, Interactions, Asks]]:
        """Finish with each span before asking for the next."""
        while start < stop:
            ends = {side: side.fitting(start, stop) for side in (self.users, self.items)}
            end = min(ends.values())
            if end > start:
                yield slice(start, end), *self._admit(slice(start, end))
            for side in (side for side in ends if ends[side] == start):
                side.members.table.evict(side.members.table.least_used())
            start = end

    def _admit(self, span: slice) -> tuple[Interactions, Asks]:
        count = span.stop - span.start
        user, item, target = (np.full(count, ABSENT) for _ in range(3))
        self.users.admit(self._model, span, self._scopes, self._times, user, target)
        self.items.admit(self._model, span, self._scopes, self._times, item, target)
        excluded: list[Sequence[int]] = [()] * count
        candidates: list[Sequence[int]] = [()] * count
        restricted = np.zeros(count, np.bool_)
        for line in np.flatnonzero(self._kinds[span] == REQUEST).tolist():
            place = span.start + line
            event, prefix = self._events[place], self._prefixes[place]
            if event.user is not None:
                user[line] = self.users.row(f"{prefix}{event.user}", place)
            if event.item is not None:
                item[line] = self.items.row(f"{prefix}{event.item}", place)
            excluded[line], candidates[line] = self._known(event.exclude, place), self._known(event.candidates, place)
            restricted[line] = event.candidates is not None
        numbers = self._weights[span], self._ratings[span], self._times.ts_us[span]
        events = Interactions(self._kinds[span], self._scopes[span], user, item, target, *numbers)
        return events, Asks(self._lengths[span], *_ragged(excluded), *_ragged(candidates), restricted)

    def _known(self, items: Sequence[str | int] | None, place: int) -> list[int]:
        rows = (self.items.row(f"{self._prefixes[place]}{item}", place) for item in items or ())
        return [row for row in dict.fromkeys(rows) if row != ABSENT]

    def strangers(self, place: int) -> list[str]:
        """A request's candidates that no event has named, less those that it excludes."""
        event, prefix = self._events[place], self._prefixes[place]
        excluded = set(map(str, event.exclude or ()))
        names = dict.fromkeys(map(str, event.candidates or ()))
        return [name for name in names if name not in excluded and self.items.row(prefix + name, place) == ABSENT]


def _ragged(lists: list[Sequence[int]]) -> tuple[Ints, Ints]:
    starts = np.fromiter(accumulate(map(len, lists), initial=0), np.int64, len(lists) + 1)
    return starts, np.array([row for rows in lists if rows for row in rows], np.int64)
