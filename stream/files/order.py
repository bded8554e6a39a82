"""Puts files in time order, and leaves alone those whose order is already the one to learn in."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from state.arrays import Bools, Ints
from state.errors import UsageError
from stream.files.spill import Keyed, sort_by_key
from stream.pipelines import Routes
from stream.records import Outputs, Records

Route = Callable[[Records, Outputs], Routes]
_UNREAD = np.iinfo(np.int64).min
_NO_TIME = 0
_FEW = 0.02
_MAX_SAMPLE = 100_000
_LOOKAHEAD = 64
_BATCH_BYTES = 2 << 20


class KeepOrder(Exception):
    """Raised while sampling a file that has no times, or that records the order in which a service learned."""


class Source(NamedTuple):
    name: str
    read: Callable[[], Iterator[Records]]
    sample: Callable[[], Iterator[Records]] | None
    """Its first records, then some from all the rest, in order. None if it must be read as it is."""


class _Survey(NamedTuple):
    source: Source
    sorted: bool
    span: tuple[int, int] | None
    """Its earliest and latest sampled times. None if it can't be placed among other files."""


def sample_places(count: int) -> list[int]:
    """About one in a hundred, with both ends, and in pairs so that neighbours can be compared."""
    return sorted({*range(0, count, 200), *range(1, count, 200), count - 1}) if count else []


def in_time_order(sources: Sequence[Source], route: Route, always: bool) -> Iterator[Records]:
    surveys = [_survey(source, route, always) for source in sources]
    groups = [[survey] for survey in surveys]
    filled = [survey for survey in surveys if survey.span != (_UNREAD, _UNREAD)]
    if all(survey.span for survey in surveys):
        spans = sorted((survey.span, place) for place, survey in enumerate(filled) if survey.span)
        apart = all((early[1], one) < (late[0], other) for (early, one), (late, other) in pairwise(spans))
        if len(filled) > 1 and not (apart and all(survey.sorted for survey in filled)):
            groups = [surveys]
        else:
            groups.sort(key=lambda group: group[0].span or ())
    for group in groups:
        if len(group) == 1 and group[0].sorted:
            yield from group[0].source.read()
        else:
            yield from _sorted_together(group, route)


def _survey(source: Source, route: Route, always: bool) -> _Survey:
    if source.sample is None:
        return _Survey(source, True, None)
    try:
        times = _sampled_times(source.sample(), route)
    except KeepOrder:
        times = None
    except UsageError:  # A sampled line may be part of a quoted cell. A true fault comes up again.
        times = _sampled_times(source.read(), route)
    if times is None or np.count_nonzero(times == _NO_TIME) > _FEW * len(times):
        return _Survey(source, True, None)
    times = times[times != _NO_TIME]
    if not len(times):
        return _Survey(source, not always, (_UNREAD, _UNREAD))
    misplaced = len(times) - np.count_nonzero(_in_place(times))
    allowed = max(_FEW * len(times), min(len(times) // 5, 5))
    newest_first = misplaced and not (np.diff(times) > 0).any() and times[1] > times[-1]
    return _Survey(source, not (always or newest_first or misplaced > allowed), (int(times.min()), int(times.max())))


def _sampled_times(batches: Iterable[Records], route: Route) -> Ints | None:
    """Evenly spread over the file. None if it records the order in which a service learned."""
    times, stride, seen = np.empty(0, np.int64), 1, 0
    for records in batches:
        if any(records.kinds):
            return None
        found = _times(records, route)
        found = found[found != _UNREAD]
        times = np.concatenate([times, found[-seen % stride :: stride]])
        seen += len(found)
        if len(times) > _MAX_SAMPLE:
            times, stride = times[::2], 2 * stride
    return times


def _times(records: Records, route: Route) -> Ints:
    """Of each record's first event."""
    routes, times = route(records, Outputs()), np.full(len(records), _UNREAD)
    places, firsts = np.unique(routes.record, return_index=True)
    times[places] = routes.ts_us[firsts]
    return times


def _in_place(times: Ints) -> Bools:
    """Marks a longest subsequence that never steps back."""
    if (times[1:] >= times[:-1]).all():
        return np.ones(len(times), np.bool_)
    ends: list[int] = []
    lengths = []
    for time in times.tolist():
        length = bisect_right(ends, time)
        ends[length : length + 1] = [time]
        lengths.append(length)
    kept, wanted = np.zeros(len(times), np.bool_), len(ends) - 1
    for place in reversed(range(len(times))):
        if lengths[place] == wanted:
            kept[place], wanted = True, wanted - 1
    return kept


def _sorted_together(surveys: list[_Survey], route: Route) -> Iterator[Records]:
    names, count = [survey.source.name for survey in surveys], 0
    keyed = chain.from_iterable(_keyed(survey, number, route) for number, survey in enumerate(surveys))
    for merged in sort_by_key(keyed):
        for page in merged.pages(_BATCH_BYTES):
            places = zip(page.source.tolist(), page.line.tolist(), strict=True)
            origins = [(names[source], 0, line, 0) for source, line in places]
            yield replace(Records.of(page.value.tolist(), names[0], count), origins=origins)
            count += len(origins)


def _keyed(survey: _Survey, number: int, route: Route) -> Iterator[Keyed]:
    batches = (
        Keyed(_times(one, route), np.full(len(one), number), np.array(one.offsets), np.array([*one.values], object))
        for one in survey.source.read()
    )
    last = _UNREAD
    for batch in _without_strays(batches) if survey.sorted else batches:
        # A record with no time to go by stays behind the one before it.
        keys = np.concatenate([[last], batch.key])
        keys = keys[np.maximum.accumulate(np.arange(len(keys)) * _timed(keys))]
        keys = np.maximum.accumulate(keys) if survey.sorted else keys
        last = keys[-1]
        if len(batch.key):
            yield batch._replace(key=keys[1:])


def _without_strays(batches: Iterable[Keyed]) -> Iterator[Keyed]:
    """Forgets the times that are out of place, so that a wrongly dated row can't hold its file back in a merge."""
    waiting = None
    for batch in batches:
        if waiting:
            batch = Keyed._make(np.concatenate(pair) for pair in zip(waiting, batch, strict=True))
        timed = np.flatnonzero(_timed(batch.key))
        batch.key[timed[~_in_place(batch.key[timed])]] = _UNREAD
        yield batch.take(slice(-_LOOKAHEAD))
        waiting = batch.take(slice(-_LOOKAHEAD, None))
    if waiting:
        yield waiting


def _timed(times: Ints) -> Bools:
    return np.asarray((times != _UNREAD) & (times != _NO_TIME))
