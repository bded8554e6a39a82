"""A last correction of the trees' prediction, from what they have missed lately.

It is a small regression of the trees' error on a few signals, so it fades where consecutive events are unrelated.
"""

from learners.jit import helper
from learners.models.trees.layout import Rule, Scratch, Tally
from learners.models.trees.nodes import MOST_ERROR, error_of
from state.arrays import Floats, Floats2

SIGNALS = 4
LAST_ERROR, RECENT_ERROR, LAST_LABEL, MEAN_LABEL = range(SIGNALS)
_RECENT_SHARE = 0.15
_RATE = 0.01
_POWER_MEMORY = 100


@helper
def correct(recent: Floats2, gains: Floats, rule: Rule, scratch: Scratch, outputs: int, unit: float) -> None:
    """Add the correction to the total, whose former value is kept as the base."""
    for output in range(outputs):
        signals = scratch.signals[output]
        scratch.base[output] = scratch.total[output]
        for signal in range(SIGNALS):
            value = recent[output, signal] - (scratch.base[output] if signal >= LAST_LABEL else 0.0)
            heeded = rule.tracking or signal == MEAN_LABEL
            signals[signal] = min(max(value / unit, -MOST_ERROR), MOST_ERROR) if heeded else 0.0
            scratch.total[output] += unit * gains[signal] * signals[signal]


@helper
def track(
    recent: Floats2, gains: Floats, rule: Rule, scratch: Scratch, tally: Tally, unit: float, weight: float
) -> None:
    power = 0.0
    for output in range(tally.outputs):
        for signal in range(SIGNALS):
            power += scratch.signals[output, signal] ** 2
    tally.power += (power - tally.power) / min(tally.events, _POWER_MEMORY)
    rate = min(weight * (_RATE + 2 / (20 + tally.events)), 0.5) / (tally.power + 0.1 * power + 1e-9)
    for output in range(tally.outputs):
        target, past = scratch.target[output], recent[output]
        error = error_of(rule, target, scratch.total[output], unit)
        for signal in range(SIGNALS):
            gains[signal] = min(max(gains[signal] + rate * error * scratch.signals[output, signal], -1.0), 1.0)
        past[LAST_ERROR] = unit * error_of(rule, target, scratch.base[output], unit) if tally.events > 1 else 0.0
        past[RECENT_ERROR] += _RECENT_SHARE * (past[LAST_ERROR] - past[RECENT_ERROR])
        past[LAST_LABEL] = target
        past[MEAN_LABEL] += min(weight / min(tally.events, 5000), 1.0) * (target - past[MEAN_LABEL])
