"""The kernel that runs any number of trees, side by side or in stages."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from learners.jit import helper, kernel
from learners.limits import teaches
from learners.models.base import Design
from learners.models.scaling import MEAN, SCALE, deviation_of, observe, observe_all, standardise_all
from learners.models.trees.chance import resampling_weight
from learners.models.trees.growth import reshape
from learners.models.trees.layout import DEEPEST, Rule, Scratch, State, Tally, Tree
from learners.models.trees.nodes import descend, fit_path
from learners.models.trees.rules import rules_of
from learners.models.trees.tracking import SIGNALS, correct, track
from learners.ops import Ops
from learners.shortcut import OneKernel, Shortcut
from state.arrays import Floats, Floats2
from state.table import Table

_WEIGHT_MEMORY = 5000


class Trees(OneKernel):
    def __init__(
        self, table: Table, name: str, design: Design, rule: Rule, trees: int, leaves: int, candidates: int
    ) -> None:
        self._names = design.names
        self.outputs = outputs = max(design.classes, 1)
        width, nodes = len(design.names), 2 * leaves - 1
        self.state = table.declare(
            name,
            State,
            scales=(width, SCALE),
            label_scale=(SCALE,),
            nodes=(trees, nodes),
            candidates=(trees, leaves, candidates),
            levels=(trees, nodes, outputs),
            centres=(trees, nodes, width),
            slopes=(trees, nodes, outputs, width),
            recent=(outputs, SIGNALS),
            gains=(SIGNALS,),
        )
        self._rule = rule
        self._run = Shortcut(_run_trees)
        self._scratch = Scratch(
            z=np.zeros(width),
            target=np.zeros(outputs),
            base=np.zeros(outputs),
            total=np.zeros(outputs),
            path=np.zeros(DEEPEST + 1, np.int64),
            own=np.zeros((DEEPEST + 1, outputs)),
            mixed=np.zeros((DEEPEST + 1, outputs)),
            errors=np.zeros(outputs),
            pending=np.zeros(DEEPEST + 2, np.int64),
            signals=np.zeros((outputs, SIGNALS)),
        )

    def _arguments(self) -> tuple[Any, ...]:
        return self.state.arrays, self._rule, self._scratch


class SingleTree(Trees):
    def describe(self, row: int, classes: Sequence[object] = ()) -> list[str]:
        """One rule for each leaf. Classes are shown by number unless `classes` names them."""
        return rules_of(self.state.arrays, row, self._names, classes, self._rule.classifies)


@kernel
def _run_trees(ops: Ops, x: Floats2, state: State, rule: Rule, scratch: Scratch, out: Floats2) -> None:
    for op in range(len(ops.row)):
        row, learn, label = ops.row[op], ops.learn[op], ops.label[op]
        tally, label_scale = state.tally[row], state.label_scale[row]
        weight = 0.0
        if learn:
            if not teaches(label, ops.weight[op]) or (rule.classifies and not 0 <= label < out.shape[1]):
                continue
            weight = _admit(tally, rule, scratch.target, label, ops.weight[op])
            observe_all(state.scales[row], x[op])
            observe(label_scale, label)
        unit = 1.0 if rule.classifies else max(deviation_of(label_scale), 1e-12 * abs(label_scale[MEAN]), 1e-100)
        standardise_all(state.scales[row], x[op], scratch.z)
        _walk_trees(state, rule, scratch, row, x[op], unit, weight)
        if rule.classifies:
            _normalise(scratch.total, tally.outputs)
        correct(state.recent[row], state.gains[row], rule, scratch, tally.outputs, unit)
        if learn:
            track(state.recent[row], state.gains[row], rule, scratch, tally, unit, weight)
            continue
        if rule.classifies:
            _normalise(scratch.total, tally.outputs)
        for output in range(tally.outputs):
            out[op, output] = scratch.total[output]


@helper
def _admit(tally: Tally, rule: Rule, target: Floats, label: float, weight: float) -> float:
    """Count a label and spell it out as the target. Returns its weight in ordinary, independent events."""
    if tally.events == 0:
        tally.random = rule.seed
    tally.events += 1
    tally.outputs = max(tally.outputs, int(label) + 1 if rule.classifies else 1)
    for output in range(tally.outputs):
        target[output] = (1.0 if output == int(label) else 0.0) if rule.classifies else label
    tally.mean_weight += (weight - tally.mean_weight) / min(tally.events, _WEIGHT_MEMORY)
    return float(max(weight / tally.mean_weight / rule.overlap, 1e-12))


@helper
def _walk_trees(state: State, rule: Rule, scratch: Scratch, row: int, x: Floats, unit: float, weight: float) -> None:
    """Sum the trees' predictions into the total. Given a weight, each tree learns after it has predicted."""
    tally, count = state.tally[row], state.nodes.shape[1]
    outputs = tally.outputs
    for output in range(outputs):
        scratch.total[output] = scratch.base[output] = 0.0
    for index in range(count):
        tree = Tree(
            state.nodes[row, index],
            state.candidates[row, index],
            state.levels[row, index],
            state.centres[row, index],
            state.slopes[row, index],
        )
        depth = descend(tree, scratch, x, outputs, unit)
        if weight > 0:
            drawn = weight * resampling_weight(tally) if rule.resampled else weight
            fit_path(tree, rule, scratch, depth, outputs, unit, drawn)
            reshape(tree, rule, scratch, tally, x, depth, unit, drawn)
        share = (rule.learning_rate if index else 1.0) if rule.boosted else 1 / count
        for output in range(outputs):
            scratch.total[output] += share * scratch.mixed[0, output]
            if rule.boosted:
                # On the first label the first stage takes the whole level, which leaves the others nothing.
                scratch.base[output] = scratch.target[output] if weight and tally.events == 1 else scratch.total[output]


@helper
def _normalise(scores: Floats, classes: int) -> None:
    total = 0.0
    for output in range(classes):
        scores[output] = min(max(scores[output], 1e-3), 1.0)
        total += scores[output]
    for output in range(classes):
        scores[output] /= total
