"""Item KNN: shrunk Pearson correlation over co-raters, of what the biases leave unexplained (Koren 2008).

An item's list holds sums over the users who rated a neighbour first and this item later. So an event writes to its
own item only, and a pair's sums are those of both lists. A list is a hash table of small buckets, keyed by the
neighbour's serial number. It doubles up to a limit; after that a newcomer replaces the pair with the fewest co-raters.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper
from learners.recommend.catalog import Roster, row_of
from learners.recommend.ratings.factors import scramble
from state.arrays import ArrayType, Floats2, Ints

RATED = np.dtype([("handle", np.int64), ("serial", np.uint32), ("score", np.float32)], align=True)
"""An entry of a user's history, oldest first. The score is net of the item's bias."""
PAIR = np.dtype(
    [("serial", np.uint32), *((name, np.float32) for name in ("raters", "product", "own_square", "other_square"))],
    align=True,
)
Rated = Annotated[NDArray[np.void], ArrayType(RATED, 1)]
Pairs = Annotated[NDArray[np.void], ArrayType(PAIR, 1)]

BUCKET = 8
FIRST_LENGTH = 2 * BUCKET
SHRINKAGE = 50.0
"""The number of co-raters at which a correlation counts half."""
BASELINE_WEIGHT = 0.5
"""The biases take part in the average as one more neighbour, of this similarity."""
MEMORY = 10_000
"""A pair's sums fade once it has this many co-raters."""


class Histories(NamedTuple):
    pool: Rated
    start: Ints
    length: Ints


class Neighbours(NamedTuple):
    pool: Pairs
    start: Ints
    length: Ints


@helper
def _bucket(lists: Neighbours, item: int, serial: int) -> int:
    first: int = lists.start[item] + (scramble(serial) * BUCKET & lists.length[item] - 1)
    return first


@helper
def _find(lists: Neighbours, item: int, serial: int) -> int:
    first, found = _bucket(lists, item, serial), -1
    for place in range(first, first + BUCKET):
        if lists.pool[place]["serial"] == serial:
            found = place
    return found


@helper
def _similarity(lists: Neighbours, item: int, serial: int, other: int, other_serial: int) -> float:
    raters = product = own_square = other_square = 0.0
    place = _find(lists, item, other_serial)
    if place >= 0:
        pair = lists.pool[place]
        raters, product = pair["raters"], pair["product"]
        own_square, other_square = pair["own_square"], pair["other_square"]
    place = _find(lists, other, serial)
    if place >= 0:
        pair = lists.pool[place]
        raters, product = raters + pair["raters"], product + pair["product"]
        own_square, other_square = own_square + pair["other_square"], other_square + pair["own_square"]
    if product <= 0 or own_square * other_square <= 0:
        return 0.0
    return product / math.sqrt(own_square * other_square) * raters / (raters + SHRINKAGE)


@helper
def predict_neighbours(
    history: Rated, lists: Neighbours, items: Roster, item: int, serial: int, user_bias: float, nearest: Floats2
) -> float:
    """What to add to the biases. `nearest` is scratch: a similarity and a residual for each neighbour that counts."""
    found = 0
    for entry in range(len(history) - 1, -1, -1):
        rated = history[entry]
        other = row_of(items, rated["handle"])
        if other < 0 or other == item:
            continue
        similarity = _similarity(lists, item, serial, other, rated["serial"])
        if similarity <= (nearest[found - 1, 0] if found == len(nearest) else 0.0):
            continue
        found = min(found + 1, len(nearest))
        place = found - 1
        while place > 0 and nearest[place - 1, 0] < similarity:
            nearest[place, 0], nearest[place, 1] = nearest[place - 1, 0], nearest[place - 1, 1]
            place -= 1
        nearest[place, 0], nearest[place, 1] = similarity, rated["score"] - user_bias
    total, weight = 0.0, BASELINE_WEIGHT
    for place in range(found):
        total += nearest[place, 0] * nearest[place, 1]
        weight += nearest[place, 0]
    return total / weight


@helper
def _clear(pool: Pairs, place: int) -> None:
    pair = pool[place]
    pair["serial"] = pair["raters"] = pair["product"] = pair["own_square"] = pair["other_square"] = 0


@helper
def lengthen(lists: Neighbours, item: int) -> None:
    """Start an item's list, or double it."""
    start, half = lists.start[item], lists.length[item]
    lists.length[item] = max(2 * half, FIRST_LENGTH)
    for place in range(start + half, start + lists.length[item]):
        _clear(lists.pool, place)
    for place in range(start, start + half):
        if _bucket(lists, item, lists.pool[place]["serial"]) >= start + half:
            lists.pool[place + half] = lists.pool[place]
            _clear(lists.pool, place)


@helper
def _add_corater(lists: Neighbours, item: int, serial: int, own: float, other: float) -> bool:
    """True if another pair had to make way."""
    place, crowded = _find(lists, item, serial), False
    if place < 0:
        place = first = _bucket(lists, item, serial)
        for rival in range(first + 1, first + BUCKET):
            if lists.pool[rival]["raters"] < lists.pool[place]["raters"]:
                place = rival
        crowded = lists.pool[place]["raters"] > 0
        _clear(lists.pool, place)
    pair = lists.pool[place]
    kept = 1.0 if pair["raters"] < MEMORY else 1 - 1 / MEMORY
    pair["serial"] = serial
    pair["raters"] = kept * pair["raters"] + 1
    pair["product"] = kept * pair["product"] + own * other
    pair["own_square"] = kept * pair["own_square"] + own * own
    pair["other_square"] = kept * pair["other_square"] + other * other
    return crowded


@helper
def learn_pairs(
    history: Rated, lists: Neighbours, items: Roster, item: int, score: float, user_bias: float, longest: int
) -> None:
    """A list doubles at most once an event, so that room can be reserved for a batch."""
    for entry in range(len(history)):
        if history[entry]["handle"] == items.handle[item]:
            return  # Rating an item again doesn't make one more co-rater.
    crowded = False
    for entry in range(len(history)):
        rated = history[entry]
        if row_of(items, rated["handle"]) >= 0:
            crowded |= _add_corater(lists, item, rated["serial"], score - user_bias, rated["score"] - user_bias)
    if crowded and lists.length[item] < longest:
        lengthen(lists, item)


@helper
def remember(
    histories: Histories, user: int, items: Roster, item: int, serial: int, score: float, longest: int
) -> None:
    """Append a rating. Any earlier one of that item goes, as do evicted items, and the oldest if there is no room."""
    pool, start = histories.pool, histories.start[user]
    end = start
    for place in range(start, start + histories.length[user]):
        other = row_of(items, pool[place]["handle"])
        if other >= 0 and other != item:
            pool[end] = pool[place]
            end += 1
    if end - start == longest:
        end -= 1
        for place in range(start, end):
            pool[place] = pool[place + 1]
    pool[end]["handle"], pool[end]["serial"], pool[end]["score"] = items.handle[item], serial, score
    histories.length[user] = end + 1 - start
