"""How often a batch names each row, which is what its lists need room for."""

import numpy as np

from state.arrays import Ints


def tally(rows: Ints) -> tuple[Ints, Ints]:
    """The distinct rows, and the count of each. For a lone event, sorting would cost more than learning it."""
    return (rows, np.ones(1, np.int64)) if len(rows) == 1 else np.unique(rows, return_counts=True)
