"""Exponentially weighted statistics of many keys at once."""

from learners.statistics.moments import Measure, Moments

__all__ = ["Measure", "Moments"]
