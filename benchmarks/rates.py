"""The arithmetic from times to figures."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchmarks.contender import TrialFailed

WARM_UP_SHARE = 0.1


class Commit(NamedTuple):
    """When a commit was first seen, the contender's CPU time by then, and all the events answered so far."""

    seen_s: float
    cpu_s: float
    events: int


def between(first: Commit, last: Commit) -> tuple[float, float]:
    """Events a second, and CPU microseconds an event."""
    events = last.events - first.events
    return events / (last.seen_s - first.seen_s), 1e6 * (last.cpu_s - first.cpu_s) / events


def steady(commits: Sequence[Commit]) -> tuple[float, float]:
    """As `between`, after the warm-up. The batch that starts the clock was made before it, so it doesn't count."""
    total = commits[-1].events
    first = next(commit for commit in commits if commit.events >= total * WARM_UP_SHARE)
    if first.events >= 0.6 * total:
        raise TrialFailed("most outputs were written before the clock started; raise --scale or --seconds")
    return between(first, commits[-1])


def delays(due: Iterable[tuple[bytes, float]], seen: Iterable[tuple[bytes | None, float]]) -> list[float]:
    """Each event's delay, in the order they were due. A key's nth output answers its nth event."""
    answers: defaultdict[bytes | None, deque[float]] = defaultdict(deque)
    for key, seen_at in seen:
        answers[key].append(seen_at)
    try:
        return [answers[key].popleft() - due_at for key, due_at in due]
    except IndexError:
        raise TrialFailed("the outputs' keys don't match the events'") from None
