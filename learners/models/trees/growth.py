"""How a tree changes shape.

A leaf tries a fixed number of candidate splits, whose thresholds are values that it has seen. It takes the best once
the evidence suffices, and otherwise swaps poor candidates for new ones. Splitting early is safe, since a branch only
trusts its subtree as far as that pays, and drops it when it doesn't.
"""

import math

from learners.jit import helper
from learners.limits import LARGEST
from learners.models.trees.chance import uniform
from learners.models.trees.layout import Candidate, Candidates, Nodes, Rule, Scratch, Tally, Tree
from learners.models.trees.nodes import benefit, goes_left, trust
from state.arrays import Floats, Ints

_FADE_EVERY, _FADE = 128, 0.97
_PROBATION = 200.0
_LEAST_TRUST = 0.3
_DRIFT_FALL = 0.28  # Five times the recent lead's standard deviation.
_INHERITED_WEIGHT = 6.0
_SMALLEST_SIDE = 2.0
_CANDIDATE_MEMORY = 2000.0
_DROP_CHANCE = 0.05
_ROOT_CAUTION = 3.0
_DOUBT_WEIGHT = 100.0  # Discounts a gain seen in few events, or a full tree would swap its splits without end.


@helper
def reshape(
    tree: Tree, rule: Rule, scratch: Scratch, tally: Tally, x: Floats, depth: int, unit: float, weight: float
) -> None:
    nodes = tree.nodes
    if tally.events % _FADE_EVERY == 0:
        for place in range(len(nodes)):
            nodes[place].traffic *= _FADE
    for step in range(depth):
        branch = nodes[scratch.path[step]]
        drifted = branch.recent_lead < min(branch.usual_lead - _DRIFT_FALL, 0.0)
        if drifted or (branch.waited > _PROBATION and trust(branch) < _LEAST_TRUST):
            _prune(tree, scratch.pending, scratch.path[step])
            return
    if depth >= rule.max_depth or len(x) == 0:
        return
    place = scratch.path[depth]
    leaf = nodes[place]
    candidates = tree.candidates[leaf.line]
    noise = 0.0
    for output in range(tally.outputs):
        noise = max(noise, scratch.errors[output] ** 2)
    leaf.noise += min(weight / min(leaf.weight, rule.memory), 1.0) * (noise - leaf.noise)
    _try_candidates(candidates, scratch, tally, x, weight)
    if leaf.waited < rule.split_every:
        return
    leaf.waited = 0.0
    best, gain = _review(candidates, rule, tally)
    # Near the root a regression waits longer, so as not to split on what its slopes are about to learn.
    caution = 1.0 if rule.classifies else 1 + _ROOT_CAUTION / (1 + depth)
    gain -= caution * rule.split_evidence * leaf.noise
    if gain > 1e-12:
        left = _make_room(tree, scratch.pending, place, leaf.traffic * gain / (candidates[best].weight + _DOUBT_WEIGHT))
        if left:
            _split(tree, place, left, candidates[best], unit)


@helper
def _try_candidates(candidates: Candidates, scratch: Scratch, tally: Tally, x: Floats, weight: float) -> None:
    vacancies = len(candidates) // 6  # Filling a few at a time spreads the thresholds over several events.
    for index in range(len(candidates)):
        candidate = candidates[index]
        if candidate.used:
            error = weight * scratch.errors[candidate.output]
            left = 1.0 if goes_left(candidate, x) else 0.0
            candidate.weight += weight
            candidate.sum += error
            candidate.left_weight += left * weight
            candidate.left_sum += left * error
        elif vacancies:
            vacancies -= 1
            _propose(candidate, scratch, tally, x)


@helper
def _propose(candidate: Candidate, scratch: Scratch, tally: Tally, x: Floats) -> None:
    z = scratch.z
    feature = int(uniform(tally) * len(x))
    for _ in range(len(x) // 16):  # Among many sparse features, prefer those that this event has.
        rival = int(uniform(tally) * len(x))
        feature = rival if abs(z[rival]) > abs(z[feature]) else feature
    value = x[feature]
    known = abs(value) < LARGEST
    candidate.feature = feature
    # Cutting on the side of the mean parts a one-hot feature whichever value it has now.
    cut = value - abs(value) * 1e-15 - 1e-300 if z[feature] > 0 else value
    candidate.threshold = cut if known else math.inf
    candidate.missing_left = known and uniform(tally) < 0.5
    candidate.output = 0
    for output in range(tally.outputs):
        if scratch.target[output]:
            candidate.output = output
    candidate.weight = candidate.sum = candidate.left_weight = candidate.left_sum = 0.0
    candidate.used = True


@helper
def _gain(candidate: Candidate) -> float:
    """The squared error that the split would have saved."""
    right_weight = candidate.weight - candidate.left_weight
    if not candidate.used or min(candidate.left_weight, right_weight) < _SMALLEST_SIDE:
        return 0.0
    excess = candidate.left_sum - candidate.sum * candidate.left_weight / candidate.weight
    return float(excess * excess * candidate.weight / (candidate.left_weight * right_weight))


@helper
def _review(candidates: Candidates, rule: Rule, tally: Tally) -> tuple[int, float]:
    """The best candidate and its gain. Some of the poor ones are dropped."""
    best, most, total = 0, 0.0, 0.0
    for index in range(len(candidates)):
        gain = _gain(candidates[index])
        total += gain
        if gain > most and uniform(tally) < rule.candidate_share:
            best, most = index, gain
    for index in range(len(candidates)):
        candidate = candidates[index]
        poor = _gain(candidate) * len(candidates) <= total and uniform(tally) < _DROP_CHANCE
        if poor or candidate.weight > _CANDIDATE_MEMORY:
            candidate.used = False
    return best, most


@helper
def _is_twig(nodes: Nodes, place: int) -> bool:
    left = nodes[place].left
    return bool(left != 0 and nodes[left].left == 0 and nodes[left + 1].left == 0)


@helper
def _make_room(tree: Tree, pending: Ints, leaf: int, worth: float) -> int:
    """The first node of a free pair, if need be taken from a split that is worth less; or 0."""
    nodes = tree.nodes
    for left in range(1, len(nodes), 2):
        if not nodes[left].used:
            return left
    weakest, least = 0, worth
    for place in range(1, len(nodes)):
        node = nodes[place]
        if _is_twig(nodes, place) and not node.left <= leaf <= node.left + 1:
            proven = node.waited > _PROBATION / 2 or node.traffic < node.waited / 2
            saved = node.traffic * benefit(node)
            if proven and saved < least:
                weakest, least = place, saved
    if weakest == 0:
        return 0
    freed: int = nodes[weakest].left
    _prune(tree, pending, weakest)
    return freed


@helper
def _prune(tree: Tree, pending: Ints, top: int) -> None:
    """Make a branch a leaf, and free all the nodes under it."""
    nodes = tree.nodes
    pending[0], count = top, 1
    while count:
        count -= 1
        node = nodes[pending[count]]
        if node.left:
            for child in range(node.left, node.left + 2):
                nodes[child].used = False
                pending[count] = child
                count += 1
            node.left = 0
    nodes[top].waited = 0.0
    _clear(tree.candidates[nodes[top].line])


@helper
def _clear(candidates: Candidates) -> None:
    for index in range(len(candidates)):
        candidates[index].used = False


@helper
def _split(tree: Tree, place: int, left: int, candidate: Candidate, unit: float) -> None:
    """Both children start as copies of the leaf's model, each moved by its side's mean error."""
    parent = tree.nodes[place]
    parent.feature, parent.threshold = candidate.feature, candidate.threshold
    parent.missing_left, parent.left = candidate.missing_left, left
    parent.agreement = parent.departure = parent.recent_lead = parent.usual_lead = 0.0
    for side in range(2):
        at = left + side
        child = tree.nodes[at]
        weight = candidate.weight - candidate.left_weight if side else candidate.left_weight
        error = candidate.sum - candidate.left_sum if side else candidate.left_sum
        child.used, child.left, child.line = True, 0, (left + 1) // 2 if side else parent.line
        child.weight, child.waited, child.noise = _INHERITED_WEIGHT, 0.0, parent.noise
        child.traffic = parent.traffic * weight / candidate.weight
        for output in range(tree.levels.shape[1]):
            tree.levels[at, output] = tree.levels[place, output]
            for feature in range(tree.centres.shape[1]):
                tree.slopes[at, output, feature] = tree.slopes[place, output, feature]
        for feature in range(tree.centres.shape[1]):
            tree.centres[at, feature] = tree.centres[place, feature]
        tree.levels[at, candidate.output] += 0.5 * unit * error / (weight + _INHERITED_WEIGHT)
        _clear(tree.candidates[child.line])
