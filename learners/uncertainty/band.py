"""An adaptive conformal band: each edge tracks a quantile of the errors, measured in the scale that was served.

A miss pushes its edge out and a hit draws it in, by amounts that balance at the promised rate.
"""

import math
from statistics import NormalDist
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learners.jit import helper, kernel
from learners.ops import Ops
from learners.prefetch import look_ahead
from state.arrays import ArrayType, Floats
from state.table import Table

MIN_RATE = 0.02
MEMORY = 1000.0
"""Labels over which the errors' size and overlap are measured."""
MAX_SCORE = 4.0
"""Limits an error's say in those two measures."""

_EDGES = np.dtype(
    [(name, np.float64) for name in ("below", "above", "labels", "evidence", "previous", "power", "novelty")]
)


class State(NamedTuple):
    edges: Annotated[NDArray[np.void], ArrayType(_EDGES, 1)]


class Band:
    """Starts as a Gaussian band, and learns to leave half of the misses on each side. It always holds its centre."""

    def __init__(self, table: Table, name: str, coverage: float) -> None:
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, not {coverage}")
        self._tail = (1 - coverage) / 2
        self._gaussian = NormalDist().inv_cdf(1 - self._tail)
        self._state = table.declare(name, State)

    def run(self, ops: Ops, centre: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """The lower and upper edge of each prediction, or NaN where its centre or standard deviation is unknown.

        A label's line carries the centre and scale that were served with its prediction.
        """
        lower, upper = np.empty(len(centre)), np.empty(len(centre))
        _run_band(self._state.arrays, ops, centre, scale, self._tail, self._gaussian, lower, upper)
        return lower, upper


@kernel
def _run_band(
    state: State, ops: Ops, centre: Floats, scale: Floats, tail: float, gaussian: float, lower: Floats, upper: Floats
) -> None:
    for op in range(len(centre)):
        look_ahead(state, ops.row, op)
        edges = state.edges[ops.row[op]]
        lower[op] = upper[op] = np.nan
        if not (math.isfinite(centre[op]) and 0 <= scale[op] < math.inf):
            continue
        if not ops.learn[op]:
            lower[op] = centre[op] - scale[op] * (edges["below"] if edges["labels"] else gaussian)
            upper[op] = centre[op] + scale[op] * (edges["above"] if edges["labels"] else gaussian)
        elif scale[op] > 0 and ops.weight[op] > 0 and math.isfinite(ops.label[op]):
            if not edges["labels"]:
                edges["below"] = edges["above"] = gaussian
            _learn(state, ops.row[op], (ops.label[op] - centre[op]) / scale[op], min(ops.weight[op], 1.0), tail)


@helper
def _learn(state: State, row: int, score: float, weight: float, tail: float) -> None:
    edges = state.edges[row]
    clipped = min(max(score, -MAX_SCORE), MAX_SCORE)
    edges["labels"] += weight
    share = weight / min(edges["labels"], MEMORY)
    # The small constants keep both means from fading to nothing over a long run of exact forecasts.
    edges["power"] += share * (clipped**2 + 1e-12 - edges["power"])
    edges["novelty"] += share * ((clipped - edges["previous"]) ** 2 / 2 + 1e-12 - edges["novelty"])
    edges["previous"] = clipped
    # Labels that span h ticks have correlation 1 - 1/h and miss in runs, so each counts as 1/h of a label.
    weight *= min(max(edges["novelty"] / edges["power"], 1e-3), 1.0)
    edges["evidence"] += weight
    rate = weight * max(MIN_RATE, 6 / (edges["evidence"] + 30))
    # Steps in proportion to the edge suit any width; this addition lets an edge reach zero and come back.
    least = 0.25 * math.sqrt(edges["power"])
    below, above = edges["below"], edges["above"]
    edges["below"] = max(0.0, below + rate * (below + least) * ((score < -below) - tail))
    edges["above"] = max(0.0, above + rate * (above + least) * ((score > above) - tail))
