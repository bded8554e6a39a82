"""Turns what is known of each candidate into the blend's inputs, all on roughly logarithmic scales."""

import numpy as np

from learners.jit import helper
from learners.prefetch import fetch
from learners.recommend.ranking.dot import dot
from learners.recommend.ranking.layout import (
    AGE_GAP,
    AGREEMENT,
    BEST_TREND,
    FACTORS,
    FOLLOWS,
    POPULARITY_GAP,
    SPEEDS,
    TREND,
    Items,
    Scopes,
    Slate,
)
from learners.recommend.ranking.trending import RATES_PER_US, best_speed

_COMPARED = 4
_AHEAD = 16


@helper
def describe(items: Items, scopes: Scopes, slate: Slate, scope: int, recents: int) -> None:
    signals, size, now_us = slate.signals, slate.size[0], scopes.now_us[scope]
    compared, popularity, born = min(recents, _COMPARED), 0.0, 0.0
    for lag in range(compared):
        popularity += max(items.level[slate.recent[lag], SPEEDS - 1], 0.0) / compared
        born += items.born[slate.recent[lag]] / compared
    for slot in range(size):
        row, coming = slate.row[slot], slate.row[min(slot + _AHEAD, size - 1)]
        fetch((items.level, items.born, items.factors), coming)
        fetch((items.level,), coming + 1)  # A row's levels mostly end in the cache line where the next row's begin.
        for speed in range(SPEEDS):
            signals[TREND + speed, slot] = max(items.level[row, speed] - now_us * RATES_PER_US[speed], -30.0)
        for taste in range(3):
            signals[FACTORS + taste, slot] = dot(slate.tastes[taste], items.factors[row]) if recents else 0.0
        signals[POPULARITY_GAP, slot] = abs(max(items.level[row, SPEEDS - 1], 0.0) - popularity) if recents else 0.0
        signals[AGE_GAP, slot] = abs(items.born[row] - born) / (items.born[row] + born) if recents else 0.0
    # Roots stand in for logarithms here: they vectorise, and give the same bits everywhere.
    for signal in range(AGREEMENT):
        line = signals[signal]
        for slot in range(size):
            line[slot] = np.float32(8) * (np.sqrt(np.sqrt(line[slot] + np.float32(0.0016))) - np.float32(0.2))
    for signal in (AGREEMENT, FOLLOWS):
        line = signals[signal]
        for slot in range(size):
            line[slot] = np.sqrt(line[slot])
    for speed in range(SPEEDS):
        line = signals[TREND + speed]
        for slot in range(size):
            # A smooth floor under the log count, so that a long silence isn't endless evidence.
            above = line[slot] + np.float32(1)
            line[slot] = np.float32(0.5) * (above + np.sqrt(above * above + np.float32(2)))
    best = TREND + best_speed(scopes, scope)
    for slot in range(size):
        signals[BEST_TREND, slot] = signals[best, slot]
