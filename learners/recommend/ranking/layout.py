"""What the ranker keeps for each user, item and scope, and the scratch space in which it builds one list."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper
from learners.recommend.catalog import Roster
from learners.recommend.singles import Singles, Singles2, Singles3
from state.arrays import ArrayType, Bools, Floats, Floats2, Floats3, Floats4, Ints, Ints2, Ints3

VISIT = np.dtype([("handle", np.int64), ("weight", np.float32)])
Visits = Annotated[NDArray[np.void], ArrayType(VISIT, 1)]

HALF_LIVES_S = {"3m": 180, "20m": 1200, "2h": 7200, "12h": 43_200, "3d": 259_200, "20d": 1_728_000, "ever": np.inf}
SPEEDS = len(HALF_LIVES_S)
TOP = 10
"""The length of the lists that touches are scored against."""
RECENT = 24
"""How many of a user's latest positive items describe what they want now."""
LAG_DECAY = 0.7
"""Each of those counts this much of the one that came after it."""

# The counts kept for each pair of neighbours.
NEXT, AFTER, BEFORE, LATELY = range(4)
COUNTS = 4

# The blend's inputs. Those from co-occurrence come first, and trending at each half-life last.
SIGNALS = (
    "next",
    "after_last",
    "before_last",
    "lately_last",
    "next_recent",
    "after_recent",
    "before_recent",
    "lately_recent",
    "near_history",
    "agreement",
    "follows",
    "links",
    "repeat",
    "factors_user",
    "factors_recent",
    "factors_last",
    "popularity_gap",
    "age_gap",
    "trending_best",
    *(f"trending_{name}" for name in HALF_LIVES_S),
)
NEAR_HISTORY, AGREEMENT, FOLLOWS, LINKS, REPEAT, FACTORS = range(2 * COUNTS, 2 * COUNTS + 6)
POPULARITY_GAP, AGE_GAP, BEST_TREND, TREND = range(FACTORS + 3, FACTORS + 7)
WIDTH = len(SIGNALS)

# Each situation has a blend of its own. STARTING is in a session, with a short history.
STRANGER, RETURNING, STARTING, IN_SESSION = range(4)
SITUATIONS = 4

# In place of a slot on the slate.
BARRED, SEEN = -1, -2


class Users(NamedTuple):
    last_us: Ints
    activity: Floats
    """A decayed count of touches."""
    factors: Singles2
    steps: Singles


class Items(NamedTuple):
    born: Ints
    """The item's number in its scope, from 1 in order of appearance; 0 until an event has named it."""
    withdrawn: Bools
    shelf_place: Ints
    level: Floats2
    """For each half-life, the log of the sum of weight * 2 ** (ts / half-life). It only rises, so orders last."""
    neighbours: Ints2
    counts: Singles3
    totals: Singles2
    factors: Singles2
    steps: Singles
    links: Ints2
    fans: Ints2
    """The latest users to like the item."""


class Scopes(NamedTuple):
    now_us: Ints
    touches: Ints
    births: Ints
    random: Ints
    sweep: Ints
    leaders: Ints3
    leader_levels: Floats3
    trend_hits: Floats2
    sample: Ints2
    """Recently touched items, from which negatives are drawn."""
    sampled: Ints
    shift: Floats3
    """The blend's weights less their priors."""
    curvature: Floats4
    lessons: Floats2


class Histories(NamedTuple):
    pool: Visits
    start: Ints
    length: Ints


class Handles(NamedTuple):
    pool: Ints
    start: Ints
    length: Ints


class Model(NamedTuple):
    users: Users
    items: Items
    scopes: Scopes
    user_roster: Roster
    item_roster: Roster
    histories: Histories
    """Oldest first, each item once."""
    follows: Handles
    shelves: Handles
    """Each scope's items that aren't withdrawn."""
    max_history: int
    max_follows: int
    repeats: bool


class Slate(NamedTuple):
    """Not state. `mark` is by item row: `base[0]` plus the item's slot, BARRED or SEEN. Lower marks are out of date."""

    base: Ints
    size: Ints
    mark: Ints
    row: Ints
    signals: Singles2
    logit: Singles
    chance: Floats
    score: Floats
    because: Ints
    support: Singles
    best: Ints
    places: Ints
    recent: Ints
    recent_weight: Floats
    trend_rank: Ints
    tastes: Singles2
    drawn: Ints
    vectors: Floats2
    triangle: Floats2


@helper
def clear_marks(slate: Slate) -> None:
    slate.base[0] += len(slate.row) - SEEN


@helper
def is_marked(slate: Slate, row: int) -> bool:
    return bool(slate.mark[row] >= slate.base[0] + SEEN)


@helper
def draw(scopes: Scopes, scope: int) -> float:
    """Uniform on [0, 1), from the high bits of the scope's own linear congruential generator."""
    scopes.random[scope] = scopes.random[scope] * 6364136223846793005 + 1442695040888963407
    return float((scopes.random[scope] >> 24) & ((1 << 40) - 1)) / (1 << 40)
