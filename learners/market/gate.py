"""Decides, key by key, which ticks to trust, which to hold as suspect and which to reject.

A tick dated tomorrow looks like a weekend, and a bad print like a real move. So a jump is held: it leaves no trace
unless the ticks after it agree, and then the last of them carries the move.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from learners.market.calendar import SHUT, Calendar, Notes, Session, Split
from learners.market.leaps import LEAP_FIELDS, WRONG_DATE_US, outvotes_leap
from learners.market.prices import PRICE_COUNTS, PRICE_FIGURES, apply_split, judge_price
from learners.market.samples import (
    CLEAN,
    CLOCK,
    CONFIRMING_TICKS,
    CROSSED_QUOTE,
    DUPLICATE,
    ENDLESS_US,
    HELD,
    LATE,
    OUT_OF_SESSION,
    SAMPLE,
    TIME_JUMP,
    TRUSTED,
    VERDICTS,
    Samples,
    TickColumns,
)
from learners.prefetch import look_ahead
from state.arrays import ArrayType, Floats, Ints, Ints2
from state.table import Table

_GAP_WAITS = 8.0  # A gap is this many typical waits,
_SHORTEST_GAP_US = 2e6  # and at least this long.
_SKEW_US = 2_000_000  # Trades and quotes come by different paths, so one may trail the other by this much.
_WAIT_MEMORY = 1000
_WAITS_TO_LEARN_PACE = 8

_FLAGS = (*VERDICTS[:DUPLICATE], "after_gap", "declared_split")
_AFTER_GAP, _DECLARED_SPLIT = DUPLICATE, DUPLICATE + 1

_KEY = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("answered", "ids", "highest_id", "waits", *PRICE_COUNTS, *LEAP_FIELDS),
            *("clock_us", "earlier_clock_us", "opened_us", "quote_us", "gap_us", "leap_us", "leap_ticks"),
            *("last_quote_us", "last_trade_us"),
        )
    ]
    + [(name, np.float64) for name in ("mean_wait", "mean_square_wait", "last_side", *PRICE_FIGURES)]
)


class GateState(NamedTuple):
    key: Annotated[NDArray[np.void], ArrayType(_KEY, 1)]
    recent_id: Ints2
    """A ring."""


class Gate:
    def __init__(
        self,
        table: Table,
        name: str,
        duplicate_window: int,
        session: Session | None = None,
        splits: Sequence[Split] = (),
    ) -> None:
        self._calendar = Calendar(table, session, splits)
        self._flags = np.zeros(len(_FLAGS), np.int64)
        self._state = table.declare(name, GateState, recent_id=(duplicate_window,))

    def run(self, rows: Ints, ticks: TickColumns, split: Floats | None = None) -> tuple[Samples, Ints]:
        """A sample for each tick that isn't rejected, and a verdict on every tick."""
        samples, verdicts = np.empty(len(rows), SAMPLE), np.empty(len(rows), np.int64)
        notes = self._calendar.notes(rows, ticks.ts_us, split)
        return samples[: _screen(self._state.arrays, rows, *ticks, notes, samples, verdicts, self._flags)], verdicts

    def flags(self) -> dict[str, int]:
        """How many ticks this object has flagged, by reason."""
        return {name: count for name, count in zip(_FLAGS, self._flags.tolist(), strict=True) if name and count}

    def clock_samples(self, rows: Ints, ts_us: int) -> Samples:
        """Samples that say nothing has arrived up to `ts_us`, and whether that silence is already a gap."""
        samples = np.zeros(len(rows), SAMPLE)
        _silences(self._state.arrays, rows, ts_us, samples)
        return samples

    def describe(self, row: int) -> dict[str, Any]:
        key = self._state.arrays.key[row]
        return {"ticks": int(key["answered"]), "last_ts_us": int(key["clock_us"]), "last_price": float(key["price"])}


@helper
def _was_seen(state: GateState, row: int, id_hash: int) -> bool:
    if id_hash > state.key[row]["highest_id"]:  # Ids that count up need no search.
        return False
    recent, matches = state.recent_id[row], 0
    for place in range(min(state.key[row]["ids"], len(recent))):  # With no early exit, this is vectorised.
        matches += recent[place] == id_hash
    return matches > 0


@helper
def _remember(state: GateState, row: int, id_hash: int) -> None:
    key = state.key[row]
    state.recent_id[row, key["ids"] % state.recent_id.shape[1]] = id_hash
    key["highest_id"] = max(key["highest_id"], id_hash) if key["ids"] else id_hash
    key["ids"] += 1


@helper
def _typical_wait_us(key: Any) -> float:
    """The length of the wait that a random moment falls in. Unlike the mean wait, bursts don't shrink it."""
    return float(key["mean_square_wait"] / key["mean_wait"]) if key["waits"] else 1.0


@helper
def _longest_wait_us(key: Any) -> float:
    if key["waits"] < _WAITS_TO_LEARN_PACE:
        return math.inf
    return max(_SHORTEST_GAP_US, _GAP_WAITS * _typical_wait_us(key))


@helper
def _restart_clock(key: Any, ts_us: int) -> None:
    key["clock_us"], key["earlier_clock_us"], key["gap_us"] = ts_us, -ENDLESS_US, ENDLESS_US
    key["waits"], key["mean_wait"], key["mean_square_wait"] = 0, 0.0, 0.0


@helper
def _judge_time(key: Any, ts_us: int, break_us: int) -> int:
    """Moves the key's clock, unless the tick is late or held."""
    if key["answered"] == 0:
        _restart_clock(key, ts_us)
    wait, longest = ts_us - key["clock_us"], _longest_wait_us(key)
    outvoted = outvotes_leap(key, ts_us, max(longest, WRONG_DATE_US), WRONG_DATE_US, 0)
    if wait < 0:
        # Until the pace is known no jump can be held, so one is undone when the next tick returns from it.
        returns = 0 <= ts_us - key["earlier_clock_us"] < -wait or key["answered"] == 1
        if -wait > WRONG_DATE_US and (outvoted or (key["waits"] <= _WAITS_TO_LEARN_PACE and returns)):
            _restart_clock(key, ts_us)
            return CLEAN
        return LATE
    if wait - break_us > longest:
        if ts_us < key["leap_us"] - longest:
            key["leap_ticks"] = 0
        key["leap_us"] = ts_us
        key["leap_ticks"] += 1
        if key["leap_ticks"] < CONFIRMING_TICKS:
            return TIME_JUMP
    if break_us or wait > longest:
        key["gap_us"] = max(key["gap_us"], wait)
    key["leap_ticks"] = 0
    if break_us:
        key["earlier_clock_us"], key["clock_us"] = key["clock_us"], ts_us
    elif wait > 0:
        key["earlier_clock_us"], key["clock_us"] = key["clock_us"], ts_us
        key["waits"] += 1
        rate, counted = 1 / min(key["waits"], _WAIT_MEMORY), min(float(wait), longest)
        key["mean_wait"] += rate * (counted - key["mean_wait"])
        key["mean_square_wait"] += rate * (counted * counted - key["mean_square_wait"])
    return CLEAN


@kernel
def _screen(
    state: GateState,
    rows: Ints,
    ts_us: Ints,
    id_hash: Ints,
    price: Floats,
    bid: Floats,
    ask: Floats,
    size: Floats,
    bid_size: Floats,
    ask_size: Floats,
    notes: Notes,
    samples: Samples,
    verdicts: Ints,
    flags: Ints,
) -> int:
    count = 0
    for tick in range(len(rows)):
        look_ahead((state.key,), rows, tick)
        row = rows[tick]
        key = state.key[row]
        clock_us = key["clock_us"] if key["answered"] else ts_us[tick]
        is_quote = not math.isnan(bid[tick] + ask[tick])
        own_us = key["last_quote_us"] if is_quote else key["last_trade_us"]
        trails = own_us <= ts_us[tick] < clock_us <= ts_us[tick] + _SKEW_US
        now_us = clock_us if trails else ts_us[tick]
        # With one tick a session, as in daily data, a break is the ordinary step.
        reopens = clock_us < notes.opened_us[tick] and key["earlier_clock_us"] >= key["opened_us"]
        break_us = notes.break_us[tick] if reopens else 0
        if notes.opened_us[tick] == SHUT:
            verdicts[tick] = OUT_OF_SESSION
        elif id_hash[tick] != 0 and _was_seen(state, row, id_hash[tick]):
            verdicts[tick] = DUPLICATE
        else:
            verdicts[tick] = _judge_time(key, now_us, break_us)
        if notes.split[tick] > 0 and clock_us < notes.split_us[tick] and verdicts[tick] != DUPLICATE:
            key["split"], key["split_until_us"] = math.log(notes.split[tick]), ENDLESS_US
        if verdicts[tick] >= DUPLICATE:
            continue
        if verdicts[tick] == CLEAN:
            key["opened_us"] = notes.opened_us[tick]
            if is_quote:
                key["last_quote_us"] = ts_us[tick]
            else:
                key["last_trade_us"] = ts_us[tick]
        if id_hash[tick] != 0:
            _remember(state, row, id_hash[tick])

        sample = samples[count]
        count += 1
        sample["row"], sample["tick"], sample["serial"], sample["ts_us"] = row, tick, key["answered"], now_us
        sample["role"], sample["verdict"], sample["step"] = HELD, verdicts[tick], math.nan
        sample["gap_us"], sample["gap_steps"], sample["bought"] = 0, 0.0, 0.0
        sample["bid"], sample["bid_size"] = bid[tick], bid_size[tick]
        sample["ask"], sample["ask_size"] = ask[tick], ask_size[tick]
        sample["after_gap"] = verdicts[tick] == TIME_JUMP or (key["gap_us"] > 0 and key["trusted"] > 0)
        sample["break_us"], sample["split"] = break_us, 0.0
        key["answered"] += 1
        mid = (bid[tick] + ask[tick]) / 2
        if bid[tick] > ask[tick]:
            sample["verdict"] = sample["verdict"] or CROSSED_QUOTE
        elif key["split"] != 0:
            sample["split"] = apply_split(key, mid if is_quote else price[tick])
            flags[_DECLARED_SPLIT] += sample["split"] != 0
        if sample["verdict"] == CLEAN:
            before = key["price"]
            # Among quotes, a trade leaves the mid alone: its bounce between bid and ask is no return.
            fresh_quote = key["mid"] > 0 and ts_us[tick] - key["quote_us"] <= _longest_wait_us(key)
            judged = mid if is_quote else key["mid"] if fresh_quote else price[tick]
            judge_price(key, judged, _typical_wait_us(key), sample)
            if sample["role"] == TRUSTED:
                if is_quote:
                    key["mid"], key["quote_us"] = mid, ts_us[tick]
                if before > 0 and abs(price[tick] - before) > 0:
                    key["last_side"] = 1.0 if price[tick] > before else -1.0
                if size[tick] > 0:
                    sample["bought"] = key["last_side"] * size[tick]
        sample["level"], verdicts[tick] = key["level"], sample["verdict"]
        flags[sample["verdict"]] += 1
        flags[_AFTER_GAP] += sample["after_gap"]
    return count


@kernel
def _silences(state: GateState, rows: Ints, ts_us: int, samples: Samples) -> None:
    for place in range(len(rows)):
        key, sample = state.key[rows[place]], samples[place]
        sample["row"], sample["role"], sample["ts_us"], sample["level"] = rows[place], CLOCK, ts_us, key["level"]
        silence = ts_us - key["clock_us"]
        sample["gap_us"] = max(key["gap_us"], silence if silence > _longest_wait_us(key) else 0)
