"""Kernels that turn the models' outputs into answers, and answers and labels into what is watched and scored."""

import math
from typing import NamedTuple

import numpy as np

from learners.jit import kernel
from learners.ops import Ops
from state.arrays import Bools, Floats, Floats2, Ints, Ints2

_LEAST_PROBABILITY = 1e-6


class Judgement(NamedTuple):
    watched: Floats2
    """For each operation: a label's error, and then a prediction's fields. The rest is NaN."""
    scored: Ints
    """The operations that have an error."""
    terms: Floats2
    """For each of those: coverage or log loss, the served answer's loss, and then each contender's."""

    @classmethod
    def blank(cls, learn: Bools, x: Floats2, fields: int, contenders: int) -> "Judgement":
        watched, labels = np.empty((len(x), 1 + fields)), np.count_nonzero(learn)
        _watch_fields(learn, x, watched)
        return cls(watched, np.empty(labels, np.int64), np.empty((labels, 2 + contenders)))

    def first(self, count: int) -> "Judgement":
        return Judgement(self.watched, self.scored[:count], self.terms[:count])


@kernel
def _watch_fields(learn: Bools, x: Floats2, watched: Floats2) -> None:
    for op in range(len(learn)):
        line, fields = watched[op], x[op]
        line[0] = math.nan
        for field in range(len(line) - 1):
            line[1 + field] = math.nan if learn[op] else fields[field]


@kernel
def judge_numbers(ops: Ops, centre: Floats, band: Floats2, contenders: Floats2, judged: Judgement) -> int:
    """Gives how many operations it scored."""
    count = 0
    for op in range(len(centre)):
        label, error = ops.label[op], ops.label[op] - centre[op]
        if ops.learn[op] and not math.isnan(error):
            judged.watched[op, 0], judged.scored[count], terms = error, op, judged.terms[count]
            terms[0], terms[1] = band[op, 0] <= label <= band[op, 1], error * error
            for place in range(contenders.shape[1]):
                terms[2 + place] = (label - contenders[op, place]) ** 2
            count += 1
    return count


@kernel
def judge_classes(ops: Ops, shares: Floats2, chosen: Ints2, judged: Judgement) -> int:
    """Gives how many operations it scored."""
    count = 0
    for op in range(len(shares)):
        if ops.learn[op] and not math.isnan(ops.label[op]):
            label, terms = int(ops.label[op]), judged.terms[count]
            judged.watched[op, 0], judged.scored[count] = 1 - shares[op, label], op
            terms[0] = -math.log(max(shares[op, label], _LEAST_PROBABILITY))
            for place in range(chosen.shape[1]):
                terms[1 + place] = chosen[op, place] != label
            count += 1
    return count


@kernel
def fill_shares(learn: Bools, known: Ints, combined: Floats2, shares: Floats2) -> None:
    """The probability of each class that a prediction knows, on lines of zeros."""
    for op in range(len(learn)):
        if not learn[op]:
            line, total = shares[op], 0.0
            for place in range(known[op]):
                line[place] = combined[op, place] if combined[op, place] > _LEAST_PROBABILITY else _LEAST_PROBABILITY
                total += line[place]
            for place in range(known[op]):
                line[place] /= total


@kernel
def fill_likeliest(learn: Bools, known: Ints, shares: Floats2, start: int, chosen: Ints2, column: int) -> None:
    """Each prediction's class by the probabilities from `start` on, or -1 if it knows none. The first wins a tie."""
    for op in range(len(learn)):
        best = 0 if known[op] else -1
        for place in range(1, 0 if learn[op] else known[op]):
            best = place if shares[op, start + place] > shares[op, start + best] else best
        chosen[op, column] = best
