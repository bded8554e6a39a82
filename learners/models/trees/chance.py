"""Random numbers whose state is a counter in the row (SplitMix64)."""

import math

import numpy as np

from learners.jit import helper
from learners.models.trees.layout import Tally

_STEP, _FIRST, _SECOND = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@helper
def uniform(tally: Tally) -> float:
    bits = tally.random + _STEP
    tally.random = bits
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return float(bits >> np.uint64(11)) / 2.0**53


@helper
def resampling_weight(tally: Tally) -> float:
    """The Bayesian bootstrap's weight: like a Poisson count it has mean and variance 1, but it wastes no event."""
    return 1e-3 - math.log(1 - uniform(tally))
