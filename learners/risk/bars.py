"""Bars that close for all symbols at once, though their ticks arrive out of step.

Each symbol queues its open bars. The oldest one closes when every symbol has moved past it, or once the feed's time
is `lateness` beyond its end. That time needs several symbols to agree, so one wrong clock makes nobody else late.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from learners.market.leaps import LEAP_FIELDS, WRONG_DATE_US, outvotes_leap
from learners.market.samples import CROSSED_QUOTE, DAY_US, ENDLESS_US, LATE, TIME_JUMP, TRUSTED, Samples
from state.arrays import ArrayType, Floats, Ints, Ints2
from state.table import Table

CLOSED, AHEAD = LATE + 1, LATE + 2
"""Verdicts beyond the gate's: the tick's bar has closed, or its symbol has run far ahead of the others."""
NO_BAR = ENDLESS_US

_WITNESSES = 3
_SPARE_BARS = 8

FLOW = [(name, np.float64) for name in ("trades", "flow", "flow_squared", "flow_cubed", "moved", "moved_by_flow")]
"""Sums over trades of 1, v, v², v³, move² and move² v."""

# `price` is the last trusted one, and `held` a suspect one that came after it. Zero stands for none.
BAR = np.dtype(
    [(name, np.int64) for name in ("number", "signalled", "reopened")]
    + [(name, np.float64) for name in ("price", "held", "spread", "signal", "value", "unpaired", "split")]
    + FLOW
)
_QUEUE = np.dtype([(name, np.int64) for name in ("first", "count", "reached", "awaited_until", "quoted")])
_FEED = np.dtype(
    [(name, np.int64) for name in ("closed", "last_closed", "time_us", "witnesses", "last_row", "run", *LEAP_FIELDS)]
)
Bars = Annotated[NDArray[np.void], ArrayType(BAR, 1)]


class Queues(NamedTuple):
    queue: Annotated[NDArray[np.void], ArrayType(_QUEUE, 1)]
    bars: Annotated[NDArray[np.void], ArrayType(BAR, 2)]


class Feed(NamedTuple):
    feed: Annotated[NDArray[np.void], ArrayType(_FEED, 1)]
    witness_us: Ints2


class Arrivals(NamedTuple):
    """The gate's samples, and by their `tick` what it doesn't carry."""

    samples: Samples
    price: Floats
    size: Floats
    signal: Floats
    verdicts: Ints


class Rules(NamedTuple):
    bar_us: int
    lateness_us: int
    leave_after: int


class AlignedBars:
    def __init__(self, symbols: Table, shared: Table, rules: Rules) -> None:
        self._symbols, self._shared, self._rules = symbols, shared, rules
        self._queues = symbols.declare("bars", Queues, bars=(rules.lateness_us // rules.bar_us + _SPARE_BARS,))
        self._feed = shared.declare("bars", Feed, witness_us=(_WITNESSES,))

    @property
    def closed(self) -> int:
        return int(self._feed.arrays.feed["closed"][0])

    def fill(self, arrivals: Arrivals, start: int) -> tuple[int, int, int]:
        """Take samples until a bar is due. Returns where to go on, that bar or NO_BAR, and the last tick looked at."""
        self._shared.changed[0] = True
        return _fill(self._queues.arrays, self._feed.arrays, self._rules, arrivals, start)

    def due(self, ts_us: int, final: bool) -> int:
        """The bar that a clock closes next, or NO_BAR. The last clock leaves only bars that are dated ahead."""
        queue, feed = self._queues.arrays.queue, self._feed.arrays.feed[0]
        oldest = _oldest_open(self._queues.arrays)
        if final and oldest != NO_BAR:
            last = max(queue["reached"][queue["count"] > 0].max(), feed["time_us"] // self._rules.bar_us)
            return oldest if oldest <= last else NO_BAR
        return oldest if oldest < (ts_us - self._rules.lateness_us) // self._rules.bar_us else NO_BAR

    def close(self, number: int) -> Bars:
        """That bar for each row of the table: zeros where a symbol has none. The caller marks the rows changed."""
        bars = np.zeros(len(self._symbols.keys), BAR)
        _close(self._queues.arrays, self._feed.arrays, self._rules, number, bars)
        self._shared.changed[0] = True
        return bars

    def idle(self, rows: Ints) -> Ints:
        """Those of the rows that have no open bar and that no bar waits for."""
        queue = self._queues.arrays.queue[rows]
        idle: Ints = rows[(queue["count"] == 0) & (queue["awaited_until"] <= self.closed)]
        return idle


@helper
def _oldest(state: Queues) -> int:
    oldest = NO_BAR
    for row in range(len(state.queue)):
        if state.queue[row]["count"]:
            oldest = min(oldest, state.bars[row, state.queue[row]["first"]]["number"])
    return oldest


@kernel
def _oldest_open(state: Queues) -> int:
    return _oldest(state)


@helper
def _holds_up(queue: Any, feed: Any, oldest: int) -> int:
    return 1 if queue["awaited_until"] > feed["closed"] and queue["reached"] <= oldest else 0


@helper
def _witness(shared: Feed, row: int, ts_us: int) -> None:
    """The feed's time is the earliest of the latest few ticks to pass it. A run of one symbol's counts once."""
    feed, times = shared.feed[0], shared.witness_us[0]
    if feed["witnesses"] == 0:
        feed["time_us"] = -ENDLESS_US
    if ts_us < feed["time_us"]:
        return
    if feed["witnesses"] == 0 or row != feed["last_row"]:
        feed["witnesses"] += 1
        feed["last_row"], feed["run"] = row, 0
    feed["run"] += 1
    times[feed["witnesses"] % _WITNESSES] = ts_us
    if feed["witnesses"] >= _WITNESSES:
        feed["time_us"] = ts_us
        for place in range(_WITNESSES):
            feed["time_us"] = min(feed["time_us"], times[place])


@helper
def _undo_wrong_date(shared: Feed, rules: Rules, ts_us: int) -> None:
    """Sets the feed's time back if a few misdated ticks have dragged it ahead."""
    feed, far_us = shared.feed[0], max(WRONG_DATE_US, _SPARE_BARS * rules.bar_us) + rules.lateness_us
    if outvotes_leap(feed, ts_us, far_us, far_us, rules.lateness_us):
        if feed["time_us"] - ts_us > far_us:
            feed["time_us"], feed["witnesses"] = -ENDLESS_US, 0
        if (feed["last_closed"] + 1) * rules.bar_us - ts_us > far_us:
            feed["last_closed"] = ts_us // rules.bar_us


@helper
def _note_trade(sums: Any, value: float, move: float) -> None:
    if not math.isnan(move):
        sums["trades"] += 1
        sums["flow"] += value
        sums["flow_squared"] += value * value
        sums["flow_cubed"] += value * value * value
        sums["moved"] += move * move
        sums["moved_by_flow"] += move * move * value


@helper
def _add(queue: Any, bar: Any, sample: Any, price: float, size: float, signal: float) -> None:
    mid = (sample["bid"] + sample["ask"]) / 2
    quoted = not math.isnan(mid)
    if not math.isnan(signal):
        bar["signal"], bar["signalled"] = signal, 1
    bar["split"] += sample["split"]
    if abs(sample["split"]) > 0:
        bar["price"] *= math.exp(-sample["split"])
    if quoted:
        queue["quoted"] = bar["number"] + 2
    # Among quotes a trade sets no close, since its bounce between bid and ask is no return.
    sets_price = quoted or queue["quoted"] <= bar["number"] or queue["quoted"] == 0
    trusted = sample["role"] == TRUSTED
    if sets_price or bar["price"] + bar["held"] == 0:
        bar["held"] = mid if quoted else price
        if trusted:
            bar["price"], bar["held"] = bar["held"], 0.0
    if quoted and trusted:
        bar["spread"] = (sample["ask"] - sample["bid"]) / mid
    if size > 0:
        value = size * (mid if math.isnan(price) else price)
        bar["value"] += value
        bar["unpaired"] += value
    if sets_price and bar["unpaired"] > 0:
        _note_trade(bar, bar["unpaired"], sample["step"])
        bar["unpaired"] = 0.0


@kernel
def _fill(state: Queues, shared: Feed, rules: Rules, arrivals: Arrivals, start: int) -> tuple[int, int, int]:
    feed, slots = shared.feed[0], state.bars.shape[1]
    oldest, waiting, stale = NO_BAR, 0, True
    for place in range(start, len(arrivals.samples) + 1):
        if stale:
            oldest, waiting, stale = _oldest(state), 0, False
            for row in range(len(state.queue)):
                waiting += _holds_up(state.queue[row], feed, oldest)
        # Before the first bar closes, nobody knows which symbols there are to wait for.
        complete = waiting == 0 and feed["closed"] > 0
        if oldest != NO_BAR and (complete or oldest < (feed["time_us"] - rules.lateness_us) // rules.bar_us):
            return place, oldest, arrivals.samples[place - 1]["tick"] if place else 0
        if place == len(arrivals.samples):
            break
        sample = arrivals.samples[place]
        if sample["verdict"] == CROSSED_QUOTE:
            continue
        row, tick, number = sample["row"], sample["tick"], sample["ts_us"] // rules.bar_us
        queue, bars = state.queue[row], state.bars[row]
        # The gate lets time go back only from a tick that it has found to be misdated.
        while queue["count"] and bars[(queue["first"] + queue["count"] - 1) % slots]["number"] > number:
            queue["count"] -= 1
            stale = True
        opens = queue["count"] == 0 or bars[(queue["first"] + queue["count"] - 1) % slots]["number"] < number
        if opens and queue["count"] == slots:
            alone = feed["last_row"] == row and feed["run"] >= slots
            if alone or bars[queue["first"]]["number"] <= oldest + slots:
                return place, oldest, tick
            arrivals.verdicts[tick] = AHEAD
            _undo_wrong_date(shared, rules, sample["ts_us"])
            _witness(shared, row, sample["ts_us"])
            continue

        waiting -= _holds_up(queue, feed, oldest)
        if sample["verdict"] != TIME_JUMP:
            queue["reached"] = number
        queue["awaited_until"] = feed["closed"] + rules.leave_after + 1
        waiting += _holds_up(queue, feed, oldest)
        _undo_wrong_date(shared, rules, sample["ts_us"])
        _witness(shared, row, sample["ts_us"])
        if feed["closed"] and number <= feed["last_closed"]:
            arrivals.verdicts[tick] = CLOSED
            continue
        queue["count"] += opens
        bar = bars[(queue["first"] + queue["count"] - 1) % slots]
        if opens:
            _open(bar, number)
            stale = stale or number < oldest
        # Daily bars expect a night between them, and a break within a bar is part of its return.
        if rules.bar_us < DAY_US and sample["break_us"] and bar["price"] + bar["held"] == 0:
            bar["reopened"] = 1
        _add(queue, bar, sample, arrivals.price[tick], arrivals.size[tick], arrivals.signal[tick])
    return len(arrivals.samples), NO_BAR, 0


@helper
def _open(bar: Any, number: int) -> None:
    bar["number"], bar["signalled"], bar["spread"] = number, 0, math.nan
    bar["reopened"], bar["split"] = 0, 0.0
    bar["price"] = bar["held"] = bar["signal"] = bar["value"] = bar["unpaired"] = 0.0
    bar["trades"] = bar["flow"] = bar["flow_squared"] = bar["flow_cubed"] = bar["moved"] = bar["moved_by_flow"] = 0.0


@kernel
def _close(state: Queues, shared: Feed, rules: Rules, number: int, closed: Bars) -> None:
    for row in range(len(closed)):
        queue = state.queue[row]
        if queue["count"] and state.bars[row, queue["first"]]["number"] == number:
            closed[row] = state.bars[row, queue["first"]]
            queue["first"] = (queue["first"] + 1) % state.bars.shape[1]
            queue["count"] -= 1
            queue["awaited_until"] = shared.feed[0]["closed"] + rules.leave_after + 1
    shared.feed[0]["closed"] += 1
    shared.feed[0]["last_closed"] = number
