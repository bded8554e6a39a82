"""The gate's rules for prices: jumps and splits. A `key` is the gate's record of one symbol."""

import math
from typing import Any

import numpy as np

from learners.jit import helper
from learners.market.samples import CONFIRMING_TICKS, DAY_US, PRICE_JUMP, SPLIT, TRUSTED

PRICE_COUNTS = ("trusted", "moves", "jump_ticks", "split_until_us")
PRICE_FIGURES = ("mean_square_move", "price", "mid", "level", "split")

_JUMP_MOVES = 15.0  # A price jump is this many typical moves,
_SMALLEST_JUMP = 0.005  # and at least this log return.
_MOVE_MEMORY = 50
_TICKS_TO_LEARN_MOVES = 20
_FIRST_JUMP = 0.02  # With no move to go by, a jump is at least this,
_FIRST_DAILY_JUMP = 0.3  # and this for ticks a day apart.
_SPLIT_TOLERANCE = 0.05


@helper
def looks_like_split(move: float) -> bool:
    ratio = math.exp(abs(move))
    return ratio > 1.5 and abs(ratio / np.rint(ratio) - 1) < _SPLIT_TOLERANCE


@helper
def apply_split(key: Any, price: float) -> float:
    """Restates the key's prices if this one shows the declared split, and returns its log ratio. Else 0.

    So a split that is declared twice, or for prices that are adjusted already, does no harm.
    """
    split = float(key["split"])
    move = math.log(price / key["price"]) if key["trusted"] else 0.0
    if key["clock_us"] >= key["split_until_us"] or abs(move + split) >= abs(move):
        return 0.0
    key["price"], key["mid"], key["split"] = key["price"] * math.exp(-split), 0.0, 0.0
    return split


@helper
def _largest_move(key: Any, wait_us: float) -> float:
    largest = _JUMP_MOVES * math.sqrt(key["mean_square_move"])
    if key["trusted"] < _TICKS_TO_LEARN_MOVES:
        unlikely = max(largest, _FIRST_JUMP, _FIRST_DAILY_JUMP * math.sqrt(wait_us / DAY_US))
        # The first few moves may all be small by chance.
        largest = min(unlikely, largest * (1 + _TICKS_TO_LEARN_MOVES / key["moves"] ** 2)) if key["moves"] else unlikely
    return max(_SMALLEST_JUMP, largest)


@helper
def judge_price(key: Any, price: float, wait_us: float, sample: Any) -> None:
    """Holds the sample, or trusts it and moves the key's level. `wait_us` is the key's typical wait."""
    move = math.log(price / key["price"]) if key["trusted"] else 0.0
    gap_steps, largest, ordinary = key["gap_us"] / wait_us, _largest_move(key, wait_us), key["gap_us"] == 0
    if key["gap_us"]:
        largest *= math.sqrt(min(max(gap_steps, 1.0), 100.0))
    if abs(move) > largest:
        side = 1 if move > 0 else -1
        key["jump_ticks"] = key["jump_ticks"] + side if key["jump_ticks"] * side > 0 else side
        sample["verdict"] = PRICE_JUMP
        if abs(key["jump_ticks"]) < CONFIRMING_TICKS:
            return
        if key["trusted"] < CONFIRMING_TICKS:  # The first prices are outnumbered.
            move, ordinary, sample["split"] = 0.0, False, math.nan
        elif looks_like_split(move):
            move, sample["verdict"] = 0.0, SPLIT
        else:
            move = side * largest
    if ordinary:
        sample["step"] = move
        if move != 0:  # On a coarse price grid most steps are zero, and say nothing of how large a move is.
            key["moves"] += 1
            key["mean_square_move"] += (move * move - key["mean_square_move"]) / min(key["moves"], _MOVE_MEMORY)
    key["level"] += move
    sample["role"], sample["gap_us"], sample["gap_steps"] = TRUSTED, key["gap_us"], gap_steps
    key["price"], key["jump_ticks"], key["gap_us"] = price, 0, 0
    key["split_until_us"] = min(key["split_until_us"], key["clock_us"] + DAY_US)
    key["trusted"] += 1
