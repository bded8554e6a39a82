"""The arithmetic from times to figures."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable

from benchmarks.contender import TrialFailed

WARM_UP_SHARE = 0.1


def steady_rate(written_ms: Iterable[int]) -> float:
    """Outputs a second after the warm-up. The batch that starts the clock was made before it, so it doesn't count."""
    times_ms = sorted(written_ms)
    start_ms = times_ms[int(len(times_ms) * WARM_UP_SHARE)]
    counted = len(times_ms) - bisect_right(times_ms, start_ms)
    if counted < len(times_ms) / 2:
        raise TrialFailed("most outputs were written before the clock started; use more --events")
    return counted * 1000 / (times_ms[-1] - start_ms)


def delays(due: Iterable[tuple[bytes, float]], seen: Iterable[tuple[bytes | None, float]]) -> list[float]:
    """Each event's delay, in the order they were due. A key's nth output answers its nth event."""
    answers: defaultdict[bytes | None, deque[float]] = defaultdict(deque)
    for key, seen_at in seen:
        answers[key].append(seen_at)
    try:
        return [answers[key].popleft() - due_at for key, due_at in due]
    except IndexError:
        raise TrialFailed("the outputs' keys don't match the events'") from None
