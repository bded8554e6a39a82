"""One tree's predictions. Every node fits a linear model, and a branch mixes its own with its subtree's."""

import numpy as np

from learners.jit import helper
from learners.limits import LARGEST
from learners.models.trees.layout import Node, Rule, Scratch, Tree
from state.arrays import Floats

MOST_ERROR = 8.0
_MIXING_MEMORY = 300.0
_RECENT_EVENTS, _USUAL_EVENTS = 160, 2000
_YOUNG_BOOST, _YOUTH = 3.0, 200.0
_SLOPE_SHARE = 0.1


@helper
def goes_left(test: Node, x: Floats) -> bool:
    value = x[test.feature]
    return bool(value <= test.threshold if abs(value) < LARGEST else test.missing_left)


@helper
def trust(node: Node) -> float:
    """The subtree's share in a branch's prediction: the least-squares choice, from 0 to 1."""
    return float(min(max(node.agreement / node.departure, 0.0), 1.0)) if node.departure > 0 else 1.0


@helper
def benefit(node: Node) -> float:
    """The squared error that a branch's subtree saves on each event."""
    share = trust(node)
    return float(share * (2 * node.agreement - share * node.departure) / min(node.waited + 1, _MIXING_MEMORY))


@helper
def descend(tree: Tree, scratch: Scratch, x: Floats, outputs: int, unit: float) -> int:
    """Fill the path and its predictions, of which `mixed[0]` is the tree's. Returns the leaf's depth."""
    z, path, own, mixed = scratch.z, scratch.path, scratch.own, scratch.mixed
    depth = 0
    path[0] = 0
    while tree.nodes[path[depth]].left:
        node = tree.nodes[path[depth]]
        depth += 1
        path[depth] = node.left + (0 if goes_left(node, x) else 1)
    for step in range(depth, -1, -1):
        place = path[step]
        share = trust(tree.nodes[place])
        centre = tree.centres[place]
        for output in range(outputs):
            slopes, tilt = tree.slopes[place, output], 0.0
            for feature in range(len(z)):
                tilt += slopes[feature] * (z[feature] - centre[feature])
            value = tree.levels[place, output] + unit * tilt
            own[step, output] = value
            mixed[step, output] = value if step == depth else value + share * (mixed[step + 1, output] - value)
    return depth


@helper
def error_of(rule: Rule, target: float, prediction: float, unit: float) -> float:
    """In units, and bounded. A class score beyond 0 or 1 on the right side is no error."""
    if rule.classifies:
        prediction = min(prediction, 1.0) if target else max(prediction, 0.0)
    return min(max((target - prediction) / unit, -MOST_ERROR), MOST_ERROR)


@helper
def fit_path(tree: Tree, rule: Rule, scratch: Scratch, depth: int, outputs: int, unit: float, weight: float) -> None:
    """Teach each node that `descend` passed, and leave the leaf's errors in the scratch."""
    z, errors = scratch.z, scratch.errors
    for step in range(depth + 1):
        place = scratch.path[step]
        node, centre = tree.nodes[place], tree.centres[place]
        first = node.weight == 0
        node.weight = min(node.weight + weight, 1e6)
        node.traffic += weight
        node.waited += weight
        share = min(weight / min(node.weight, rule.memory), 1.0)
        length = 1.0
        for feature in range(len(z)):
            length += (z[feature] - centre[feature]) ** 2
        rate = min(rule.slope_rate * weight * (1 + _YOUNG_BOOST * _YOUTH / (_YOUTH + node.weight)), 0.7) / length
        agreement = departure = 0.0
        for output in range(outputs):
            own = scratch.base[output] + scratch.own[step, output]
            error = error_of(rule, scratch.target[output], own, unit)
            if step < depth:
                below = scratch.base[output] + scratch.mixed[step + 1, output]
                change = error - error_of(rule, scratch.target[output], below, unit)
                agreement += change * error
                departure += change * change
            if first:
                tree.levels[place, output] += scratch.target[output] - own
                errors[output] = 0.0
                continue
            slopes, tilt = tree.slopes[place, output], 0.0
            for feature in range(len(z)):
                offset = z[feature] - centre[feature]
                tilt += slopes[feature] * offset
                slopes[feature] += rate * error * offset
            # The level is the prediction at the centre, so it follows the centre along the slopes.
            tree.levels[place, output] += share * unit * (error + tilt)
            # A split on the error alone would miss interactions, so part of what the slopes explain is added back.
            errors[output] = error + _SLOPE_SHARE * tilt
        for feature in range(len(z)):
            centre[feature] += share * (z[feature] - centre[feature])
        kept = max(1 - weight / _MIXING_MEMORY, 0.0)
        node.agreement = kept * node.agreement + weight * agreement
        node.departure = kept * node.departure + weight * departure
        # Only who was closer counts, so that a few wild labels can't pass for drift.
        lead = np.sign(2 * agreement - departure)
        node.recent_lead += (lead - node.recent_lead) / (_RECENT_EVENTS * rule.overlap)
        node.usual_lead += (lead - node.usual_lead) / (_USUAL_EVENTS * rule.overlap)
