"""A tree in words."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from learners.models.scaling import MEAN, deviation_of
from learners.models.trees.layout import Node, State
from learners.models.trees.nodes import trust
from state.arrays import Floats2

_NEGLIGIBLE = 0.01


def rules_of(state: State, row: int, names: Sequence[str], classes: Sequence[object], classifies: bool) -> list[str]:
    """Each leaf's conditions, and the linear formula that the models on its path add up to."""
    outputs = state.tally[row]["outputs"]
    if outputs == 0:
        return ["nothing learned yet"]
    nodes, scales = state.nodes[row, 0].view(np.recarray), state.scales[row]
    deviations = np.array([deviation_of.py_func(scale) for scale in scales])  # type: ignore[attr-defined]
    unit = 1.0 if classifies else deviation_of.py_func(state.label_scale[row])  # type: ignore[attr-defined]
    labels = [name if name.isprintable() else repr(name) for name in map(str, names)]

    def model(place: int) -> Floats2:
        """For each output, the intercept and then the slopes, on standardised features."""
        slopes = unit * state.slopes[row, 0, place, :outputs].astype(float)
        return np.column_stack([state.levels[row, 0, place, :outputs] - slopes @ state.centres[row, 0, place], slopes])

    def formula(line: Floats2) -> str:
        shown = np.flatnonzero((abs(line[1:]) > _NEGLIGIBLE * unit) & (deviations > 0))
        slopes = line[1 + shown] / deviations[shown]
        terms = (
            f" {'-' if slope < 0 else '+'} {abs(slope):.4g} * {labels[at]}"
            for at, slope in zip(shown, slopes, strict=True)
        )
        return f"{line[0] - slopes @ scales[shown, MEAN]:.6g}{''.join(terms)}"

    def walk(place: int, conditions: list[str], above: Floats2, share: float) -> Iterator[str]:
        node = nodes[place]
        if node.left:
            passed = share * trust.py_func(node)  # type: ignore[attr-defined]
            above = above + (share - passed) * model(place)
            for side in range(2):
                condition = _condition(node, labels[node.feature], left=side == 0)
                yield from walk(node.left + side, [*conditions, condition], above, passed)
            return
        formulas = [formula(line) for line in above + share * model(place)]
        if classifies:
            formulas = [f"P({classes[at] if classes else at!r}) = {text}" for at, text in enumerate(formulas)]
        yield f"{'if ' + ' and '.join(conditions) if conditions else 'always'}: {'; '.join(formulas)}"

    return list(walk(0, [], np.zeros((outputs, 1 + len(names))), 1.0))


def _condition(node: Node, name: str, left: bool) -> str:
    if math.isinf(node.threshold):
        return f"{name} is {'known' if left else 'missing'}"
    shown = f"{node.threshold:.12g}" if abs(node.threshold) > 1e-299 else "0"
    signs = ("<", ">=") if float(shown) > node.threshold else ("<=", ">")
    test = f"{name} {signs[not left]} {shown}"
    return f"({test} or missing)" if node.missing_left == left else test
