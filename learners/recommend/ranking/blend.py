"""A softmax over the candidates, fitted to the item that came next by online Newton steps (Hazan et al., 2007)."""

import math

import numpy as np

from learners.jit import helper
from learners.recommend.ranking.layout import LINKS, SIGNALS, WIDTH, Scopes, Slate

_PRIORS = {
    "after_last": 0.3,
    "before_last": 0.2,
    "after_recent": 0.3,
    "before_recent": 0.2,
    "near_history": 0.3,
    "follows": 7.0,
    "links": 2.0,
    "factors_recent": 0.3,
    "trending_best": 1.0,
}
PRIOR = np.array([_PRIORS.get(name, 0.0) for name in SIGNALS])
PINNED = 3
"""This many of the editors' links from the user's latest item lead the list, whatever has been learned."""
_STIFFNESS = 20.0
_MEMORY = 5000.0


@helper
def score(scopes: Scopes, slate: Slate, scope: int, situation: int) -> None:
    size, logit = slate.size[0], slate.logit
    for slot in range(size):
        logit[slot] = 0
    for signal in range(WIDTH):
        weight, line = np.float32(PRIOR[signal] + scopes.shift[scope, situation, signal]), slate.signals[signal]
        for slot in range(size):
            logit[slot] += weight * line[slot]
    highest, total = np.float32(-np.inf), 0.0
    for slot in range(size):
        highest = max(highest, logit[slot])
    for slot in range(size):
        slate.chance[slot] = math.exp(max(logit[slot] - highest, np.float32(-80)))
        total += slate.chance[slot]
    for slot in range(size):
        slate.score[slot] = slate.chance[slot] = slate.chance[slot] / total
    for _ in range(PINNED):
        best = -1
        for slot in range(size):
            waiting = slate.signals[LINKS, slot] == 1 and slate.score[slot] == slate.chance[slot]
            if waiting and (best < 0 or slate.chance[slot] > slate.chance[best]):
                best = slot
        if best < 0:
            break
        slate.score[best] += 1


@helper
def select(slate: Slate, length: int) -> int:
    """Put the best slots in `slate.best`, and give their number. Ties go to the earlier candidate."""
    count = 0
    for slot in range(slate.size[0]):
        if count == length and slate.score[slot] <= slate.score[slate.best[count - 1]]:
            continue
        count = min(count + 1, length)
        place = count - 1
        while place > 0 and slate.score[slate.best[place - 1]] < slate.score[slot]:
            slate.best[place] = slate.best[place - 1]
            place -= 1
        slate.best[place] = slot
    return count


@helper
def learn_blend(scopes: Scopes, slate: Slate, scope: int, situation: int, chosen: int, influence: float) -> None:
    gradient, step, lower = slate.vectors[0], slate.vectors[1], slate.triangle
    curvature, kept = scopes.curvature[scope, situation], 1 - influence / _MEMORY
    for signal in range(WIDTH):
        gradient[signal] = slate.signals[signal, chosen]
    for slot in range(slate.size[0]):
        for signal in range(WIDTH):
            gradient[signal] -= slate.chance[slot] * slate.signals[signal, slot]
    scopes.lessons[scope, situation] = kept * scopes.lessons[scope, situation] + influence
    # Update the curvature, factor it (Cholesky) and solve forwards, a line at a time.
    for line in range(WIDTH):
        for column in range(line + 1):
            rest = kept * curvature[line, column] + influence * gradient[line] * gradient[column]
            curvature[line, column] = rest
            for inner in range(column):
                rest -= lower[line, inner] * lower[column, inner]
            lower[line, column] = rest / lower[column, column] if column < line else math.sqrt(rest + _STIFFNESS)
        rest = influence * gradient[line]
        for inner in range(line):
            rest -= lower[line, inner] * step[inner]
        step[line] = rest / lower[line, line]
    for line in range(WIDTH - 1, -1, -1):
        for inner in range(line + 1, WIDTH):
            step[line] -= lower[inner, line] * step[inner]
        step[line] /= lower[line, line]
        scopes.shift[scope, situation, line] += step[line]
