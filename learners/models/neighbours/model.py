"""K nearest neighbours, kernel regression and local linear regression: their settings, and their one kernel."""

from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from learners.jit import helper, kernel
from learners.limits import LARGEST, teaches
from learners.models.base import Design, Model
from learners.models.neighbours.relevance import JUDGES, blame_classes, blame_labels, due, step
from learners.models.neighbours.shares import MOST_SLOPES, Plane, share_out, tilt
from learners.models.neighbours.window import Metric, Search, State, aim, find, remember
from learners.models.scaling import SCALE
from learners.ops import Ops
from learners.shortcut import OneKernel, Shortcut
from state.arrays import Floats, Floats2
from state.table import Table

MAX_WINDOW = 100_000
MAX_K = 1000
_TIE_BREAK = 1e-9
_OVERSHOOT = 0.5  # How far a local fit may go past its neighbours' labels, as a part of their range.


class NeighbourSettings(Model, frozen=True, kw_only=True):
    classifies: ClassVar[bool] = True
    tapered: ClassVar[bool] = True

    k: int = 8
    window: int = 1000
    distance: Literal["euclidean", "manhattan"] = "euclidean"
    feature_weights: Literal["learned", "equal"] | dict[str, float] = "learned"
    standardise: bool = True

    def __post_init__(self) -> None:
        self._check_ranges({"window": (1, MAX_WINDOW), "k": (1, MAX_K)})
        for name, weight in self._named_weights().items():
            if not 0 <= weight <= 1e12:
                raise ValueError(f"the weight of feature {name!r} must be between 0 and 1e12, not {weight}")

    def _named_weights(self) -> dict[str, float]:
        return self.feature_weights if isinstance(self.feature_weights, dict) else {}

    def metric(self, design: Design) -> Metric:
        named = self._named_weights()
        if design.names and (unknown := sorted(named.keys() - set(design.names))):
            raise ValueError(f"`feature_weights` names {unknown}, but the features are {list(design.names)!r:.300}")
        given = np.array([named.get(name, 1.0) for name in design.names], np.float64)
        staleness = np.sqrt(np.arange(self.window, 0, -1) / self.window)
        return Metric(self.distance == "manhattan", bool(self.standardise), given, staleness)

    def build(self, table: Table, name: str, design: Design) -> "Neighbours":
        return Neighbours(table, name, self, design)


class KnnSettings(NeighbourSettings, frozen=True, kw_only=True, tag="knn"):
    tapered: ClassVar[bool] = False


class KernelRegressionSettings(NeighbourSettings, frozen=True, kw_only=True, tag="kernel_regression"):
    k: int = 20


class LocalLinearSettings(NeighbourSettings, frozen=True, kw_only=True, tag="local_linear"):
    k: int = 40
    shrinkage: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_ranges({"shrinkage": (0, 1e12)})


class Rule(NamedTuple):
    k: int
    tapered: bool
    linear: bool
    shrinkage: float
    classes: int
    learns_relevance: bool
    overlapping: int
    """How many of the newest labels share their outcome with the next, and so would flatter whatever finds them."""


class Scratch(NamedTuple):
    shares: Floats
    blame: Floats
    probabilities: Floats


class Neighbours(OneKernel):
    def __init__(self, table: Table, name: str, settings: NeighbourSettings, design: Design) -> None:
        width, window, k = len(design.names), settings.window, int(settings.k)
        self.outputs = design.classes or 1
        self._names = design.names
        self._state = table.declare(
            name,
            State,
            points=(width, window),
            labels=(window,),
            weights=(window,),
            scales=(width, SCALE),
            label_scale=(SCALE,),
            log_relevance=(1 + width,),
            relevance=(1 + width,),
            gradient_power=(1 + width,),
        )
        learns = settings.feature_weights == "learned"
        shrinkage = float(settings.shrinkage) if isinstance(settings, LocalLinearSettings) else None
        overlapping = int(design.overlap) - 1
        rule = Rule(k, settings.tapered, shrinkage is not None, shrinkage or 0.0, design.classes, learns, overlapping)
        wanted = 1 + max(k, JUDGES if learns else 0)
        search = Search(
            nearest=np.zeros(wanted, np.int64),
            distance=np.zeros(wanted),
            active=np.zeros(width + 4, np.int64),
            stretch=np.zeros(width + 4),
            query=np.zeros(width + 4),
            distances=np.zeros(window),
            minima=np.zeros(window),
            candidates=np.zeros(window, np.int64),
        )
        plane = Plane(
            gaps=np.zeros((width, k)),
            centre=np.zeros(width),
            spread=np.zeros(width),
            chosen=np.zeros(MOST_SLOPES, np.int64),
            weighted=np.zeros(k),
            system=np.zeros((MOST_SLOPES, MOST_SLOPES)),
            solution=np.zeros(MOST_SLOPES),
        )
        self._metric = settings.metric(design)
        self._own = (rule, search, plane, Scratch(np.zeros(wanted), np.zeros(wanted), np.zeros(self.outputs)))
        self._run = Shortcut(_run_neighbours)

    def _arguments(self) -> tuple[Any, ...]:
        return self._state.arrays, self._metric, *self._own

    def feature_weights(self, row: int) -> Floats:
        """What each feature's gaps are multiplied by."""
        learned = self._state.arrays.relevance[row, 1:]
        return self._metric.given * np.where(learned > 0, learned, 1.0)

    def describe(self, row: int) -> list[str]:
        ranked = sorted(zip(self._names, self.feature_weights(row), strict=True), key=lambda pair: -pair[1])
        return [f"{name}: weight {weight:.3g}" for name, weight in ranked]


@kernel
def _run_neighbours(
    ops: Ops,
    x: Floats2,
    state: State,
    metric: Metric,
    rule: Rule,
    search: Search,
    plane: Plane,
    scratch: Scratch,
    out: Floats2,
) -> None:
    features, found = 0, 0
    for op in range(len(ops.row)):
        row, label, learning = ops.row[op], ops.label[op], ops.learn[op]
        if learning and not (teaches(label, ops.weight[op]) and (rule.classes == 0 or 0 <= label < rule.classes)):
            continue
        if not learning or (rule.learns_relevance and due(state.learned[row])):
            if not (learning and rule.overlapping == 0 and _just_predicted(ops, x, op)):
                features = aim(state, metric, search, row, x[op])
                found = find(state, metric, search, row, features, rule.overlapping if learning else 0)
            shares = scratch.shares[: JUDGES if learning else min(rule.k, found)]
            if found > (JUDGES if learning else 0):
                share_out(search, state.weights[row], found, learning or rule.tapered, shares)
                if learning:
                    _blame(state, rule, search, scratch, row, label, shares)
                    step(state, metric, search, row, features, ops.weight[op], shares, scratch.blame)
                else:
                    if rule.linear:
                        tilt(state.points[row], search, features, rule.shrinkage, plane, shares)
                    if rule.classes:
                        _vote(state.labels[row], search, shares, out[op])
                    else:
                        out[op, 0] = _mean(state.labels[row], search, shares)
        if learning:
            remember(state, row, x[op], label, ops.weight[op])


@helper
def _just_predicted(ops: Ops, x: Floats2, op: int) -> bool:
    """Whether the last search was this very one, so that its result still stands."""
    same = op > 0 and not ops.learn[op - 1] and ops.row[op - 1] == ops.row[op]
    for feature in range(x.shape[1]):
        same = same and x[op - 1, feature] == x[op, feature]
    return bool(same)


@helper
def _blame(state: State, rule: Rule, search: Search, scratch: Scratch, row: int, label: float, shares: Floats) -> None:
    if rule.classes:
        _vote(state.labels[row], search, shares, scratch.probabilities)
        blame_classes(state.labels[row], search, label, shares, scratch.probabilities, scratch.blame)
    else:
        blame_labels(state, search, row, label, shares, scratch.blame)


@helper
def _mean(labels: Floats, search: Search, shares: Floats) -> float:
    total, low, high = 0.0, LARGEST, -LARGEST
    for rank in range(len(shares)):
        label = labels[search.nearest[rank]]
        total += shares[rank] * label
        low, high = min(low, label), max(high, label)
    margin = _OVERSHOOT * (high - low)
    return min(max(total, low - margin), high + margin) if abs(total) < np.inf else (low + high) / 2


@helper
def _vote(labels: Floats, search: Search, shares: Floats, probabilities: Floats) -> None:
    """Of classes with equal votes, the one with the nearest member is ahead by a hair."""
    for label in range(len(probabilities)):
        probabilities[label] = 0.0
    for rank in range(len(shares)):
        label = int(labels[search.nearest[rank]])
        probabilities[label] += shares[rank] + (_TIE_BREAK / (1 + rank) if probabilities[label] == 0 else 0.0)
    total = 0.0
    for label in range(len(probabilities)):
        probabilities[label] = probabilities[label] if 0 < probabilities[label] < LARGEST else 0.0
        total += probabilities[label]
    if total == 0:
        probabilities[int(labels[search.nearest[0]])] = total = 1.0
    for label in range(len(probabilities)):
        probabilities[label] /= total
