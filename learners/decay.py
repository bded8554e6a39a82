"""How fast the past is forgotten: by a factor for each event, or with a half-life in events or in time."""

import math
import re
from fractions import Fraction
from typing import NamedTuple

from learners.jit import helper

_UNITS_US = {
    "us": 1,
    "ms": 10**3,
    "s": 10**6,
    "m": 60 * 10**6,
    "h": 3600 * 10**6,
    "d": 86400 * 10**6,
    "w": 7 * 86400 * 10**6,
}
_DURATION = re.compile(rf"\s*([0-9]{{1,20}}(?:\.[0-9]{{1,20}})?)\s*({'|'.join(_UNITS_US)})\s*")
_LONGEST_US = 36525 * _UNITS_US["d"]


def parse_duration_us(text: str) -> int:
    """Microseconds in a duration such as "250ms", "1.5s" or "1d"."""
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError(
            f"{text[:40]!r} is not a duration: give a positive number and one of the units "
            f'{", ".join(_UNITS_US)}, as in "5s"'
        )
    duration_us = round(Fraction(match[1]) * _UNITS_US[match[2]])
    if not 1 <= duration_us <= _LONGEST_US:
        raise ValueError(f"the duration {text!r} must be between 1 microsecond and 100 years")
    return duration_us


class Decay(NamedTuple):
    """The form that kernels take. Make one with `Decay.of`."""

    per_event: float
    halvings_per_us: float

    @classmethod
    def of(
        cls, half_life: float | str | None = None, decay: float | None = None, default: float | str = math.inf
    ) -> "Decay":
        """From a half-life (a number of events, or a duration) or a factor; with neither, the `default` half-life."""
        if decay is not None:
            if half_life is not None:
                raise ValueError("give `half_life` or `decay`, not both")
            if not 0 < decay <= 1:
                raise ValueError(f"`decay` must be above 0 and at most 1, not {decay}")
            return cls(float(decay), 0.0)
        half_life = default if half_life is None else half_life
        if isinstance(half_life, str):
            return cls(1.0, 1 / parse_duration_us(half_life))
        if not half_life > 0:
            raise ValueError(f'`half_life` must be a number of events above 0 or a duration like "5m", not {half_life}')
        return cls(math.pow(0.5, 1 / half_life), 0.0)

    @property
    def timed(self) -> bool:
        return self.halvings_per_us > 0


@helper
def retention(decay: Decay, elapsed_us: int) -> float:
    """The share of the past that outlasts one event. In time, an event that is simultaneous or late fades nothing."""
    if decay.halvings_per_us == 0 or elapsed_us <= 0:
        return decay.per_event
    return math.exp2(-elapsed_us * decay.halvings_per_us)
