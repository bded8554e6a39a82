"""What flows between the market stages: ticks go into the gate, and samples come out of it."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from state.arrays import ArrayType, Floats, Ints


class TickColumns(NamedTuple):
    """Well-formed ticks, each with a price or both quotes. An absent number is NaN, and an absent id 0."""

    ts_us: Ints
    id_hash: Ints
    price: Floats
    bid: Floats
    ask: Floats
    size: Floats
    bid_size: Floats
    ask_size: Floats

    def part(self, span: slice) -> "TickColumns":
        return self if span.stop - span.start == len(self.ts_us) else TickColumns._make(column[span] for column in self)


# A sample's role.
TRUSTED = 0  # Answered and learned from.
HELD = 1  # Answered from the key's last trusted sample; it teaches nothing.
CLOCK = 2  # Only lets time pass.

# What the gate says of a tick. From DUPLICATE on, the tick is rejected.
CLEAN, PRICE_JUMP, TIME_JUMP, CROSSED_QUOTE, SPLIT, DUPLICATE, OUT_OF_SESSION, LATE = range(8)
VERDICTS = (None, "price_jump", "time_jump", "crossed_quote", "split", "duplicate", "out_of_session", "late")
CONFIRMING_TICKS = 3
DAY_US = 86_400_000_000

SAMPLE = np.dtype(
    [
        ("row", np.int64),
        ("tick", np.int64),  # The place in the batch of the tick that gave rise to it.
        ("serial", np.int64),  # Counts the key's answers.
        ("role", np.int64),
        ("verdict", np.int64),
        ("ts_us", np.int64),
        ("level", np.float64),  # The sum of the key's learned log returns.
        ("step", np.float64),  # The log return since the last trusted sample; NaN if that isn't an ordinary step.
        ("gap_us", np.int64),  # The length of the gap before it; 0 for none.
        ("gap_steps", np.float64),  # The same, in ordinary steps.
        ("after_gap", np.int64),  # Also set while the gap awaits confirmation, and never on a key's first sample.
        ("break_us", np.int64),  # The length of the session's break before it; 0 for none.
        ("split", np.float64),  # The log ratio of a declared split. NaN if the earlier prices have proved wrong.
        ("bid", np.float64),
        ("ask", np.float64),
        ("bid_size", np.float64),
        ("ask_size", np.float64),
        ("bought", np.float64),  # Traded size: positive if a buyer took it, negative if a seller.
    ]
)
Samples = Annotated[NDArray[np.void], ArrayType(SAMPLE, 1)]

ENDLESS_US = 1 << 62
"""The gap before a key's first tick, or after its clock was set back: no label spans it."""
