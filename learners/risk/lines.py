"""What is known of one symbol in one bar before the next bar can be judged."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from state.arrays import ArrayType

LINE = np.dtype(
    [
        ("row", np.int64),
        ("change", np.float64),  # The log return since the symbol's last price, or NaN.
        ("span", np.int64),  # How many closed bars that covers.
        ("ordinary", np.float64),  # The same return, if it can be learned from.
        ("step", np.float64),  # That, scaled to one bar.
        ("suspect", np.int64),  # A place in SUSPECTS.
        *((name, np.float64) for name in ("price", "spread", "signal", "volatility", "traded_value", "price_impact")),
        ("priced", np.bool_),
        ("after_gap", np.bool_),
    ],
    align=True,
)
Lines = Annotated[NDArray[np.void], ArrayType(LINE, 1)]
