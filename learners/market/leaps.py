"""Tells when a clock's leap forward was a mistake: the ticks that carry on from before it outnumber those after it."""

from typing import Any

from learners.jit import helper
from learners.market.samples import CONFIRMING_TICKS, ENDLESS_US

LEAP_FIELDS = ("latest_us", "leapt_from_us", "ticks_ahead", "ticks_behind", "behind_us")
WRONG_DATE_US = 3600e6

_TICKS_BETWEEN_LEAPS = 16  # Leaps that come closer together are undone together.
_TICKS_TO_STAND = 256


@helper
def outvotes_leap(votes: Any, ts_us: int, leap_us: float, behind_us: float, disorder_us: int) -> bool:
    """Counts a tick's vote. The ticks that are `behind_us` behind must come in a row, and in order."""
    if votes["ticks_ahead"] == 0:
        votes["latest_us"], votes["leapt_from_us"] = ts_us, -ENDLESS_US
    if votes["latest_us"] - ts_us <= behind_us:
        if ts_us - votes["latest_us"] > leap_us and votes["ticks_ahead"] > _TICKS_BETWEEN_LEAPS:
            votes["leapt_from_us"], votes["ticks_ahead"] = votes["latest_us"], 0
        votes["latest_us"], votes["ticks_behind"] = max(votes["latest_us"], ts_us), 0
        votes["ticks_ahead"] += 1
        return False
    if votes["ticks_ahead"] > _TICKS_TO_STAND or ts_us < votes["leapt_from_us"] - disorder_us:
        return False
    votes["ticks_behind"] = votes["ticks_behind"] + 1 if ts_us >= votes["behind_us"] - disorder_us else 1
    votes["behind_us"] = ts_us
    if votes["ticks_behind"] < max(CONFIRMING_TICKS, votes["ticks_ahead"]):
        return False
    votes["latest_us"], votes["ticks_ahead"], votes["ticks_behind"] = ts_us, _TICKS_TO_STAND + 1, 0
    return True
