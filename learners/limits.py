"""The range of numbers that learners take."""

from learners.jit import helper

LARGEST = 1e60
"""Products of numbers this large could overflow. Such a feature counts as missing."""


@helper
def teaches(label: float, weight: float) -> bool:
    """A kernel skips a label for which this is false, as if it had never come."""
    return 1 / LARGEST < weight < LARGEST and abs(label) < LARGEST
