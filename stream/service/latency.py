"""How long records wait for their commit."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate

from stream.pipelines import Reading

_BOUNDS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
_HELP = "From the record time of each batch's first record to its commit."


class Latency:
    """One observation for each batch, of the record that waited longest, so that events pay nothing."""

    def __init__(self) -> None:
        self._counts, self._sum_s = [0] * (len(_BOUNDS_S) + 1), 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(_BOUNDS_S, seconds)] += 1
        self._sum_s += max(seconds, 0.0)

    def readings(self, labels: dict[str, str]) -> Iterator[Reading]:
        for bound, count in zip((*map(str, _BOUNDS_S), "+Inf"), accumulate(self._counts), strict=True):
            yield Reading("latency_seconds_bucket", _HELP, labels | {"le": bound}, count)
        yield Reading("latency_seconds_count", _HELP, labels, sum(self._counts))
        yield Reading("latency_seconds_sum", _HELP, labels, self._sum_s)
