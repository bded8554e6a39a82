"""Groups of items whose factors point the same way: spherical k-means, refitted now and then on the active items."""

from typing import NamedTuple

import numpy as np

from learners.recommend.catalog import MAX_ROWS, Catalog
from state.arrays import Floats2, Floats3, Ints, Ints3

MEMBERS = 32
_ROUNDS = 5
_WORTH_RENUMBERING = 1.05


class State(NamedTuple):
    centres: Floats3
    members: Ints3
    """Handles of the items nearest each centre."""


class Clusters:
    def __init__(self, catalog: Catalog, count: int, width: int) -> None:
        self._catalog, self._count = catalog, count
        self._state = catalog.scopes.declare("clusters", State, centres=(count, width), members=(count, MEMBERS))

    def fit(self, scope: int, items: Ints, factors: Floats2) -> None:
        """The old centres are refined, which keeps their numbers, unless a fresh start fits clearly better."""
        points, state = _directions(factors), self._state.arrays
        if len(points) < self._count:
            return
        refined, fresh = _refine(points, state.centres[scope]), _refine(points, _far_apart(points, self._count))
        refined_fit, fresh_fit = (_likeness(points, centres).max(axis=1).sum() for centres in (refined, fresh))
        state.centres[scope] = fresh if fresh_fit > _WORTH_RENUMBERING * refined_fit else refined
        likeness, handles = _likeness(points, state.centres[scope]), self._catalog.items.roster.handle[items]
        state.members[scope] = 0
        for cluster in range(self._count):
            own = np.flatnonzero(likeness.argmax(axis=1) == cluster)
            nearest = own[np.argsort(-likeness[own, cluster], kind="stable")[:MEMBERS]]
            state.members[scope, cluster, : len(nearest)] = handles[nearest]

    def cluster_of(self, scope: int, factors: Floats2) -> int | None:
        likeness = _likeness(_directions(factors), self._state.arrays.centres[scope])
        return int(likeness.argmax()) if likeness.any() else None

    def members(self, scope: int, cluster: int) -> Ints:
        handles, live = self._state.arrays.members[scope, cluster], self._catalog.items.roster.handle
        rows = np.minimum(handles & (MAX_ROWS - 1), len(live) - 1)
        members: Ints = rows[(handles != 0) & (live[rows] == handles)]
        return members


def _directions(vectors: Floats2) -> Floats2:
    unit: Floats2 = vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=1, keepdims=True)), 1e-30)
    return unit


def _likeness(points: Floats2, centres: Floats2) -> Floats2:
    cosines: Floats2 = np.einsum("pf,cf->pc", points, centres)  # Not BLAS, whose sums depend on its threads.
    return cosines


def _far_apart(points: Floats2, count: int) -> Floats2:
    chosen = [0]
    while len(chosen) < count:
        chosen.append(int(_likeness(points, points[chosen]).max(axis=1).argmin()))
    return points[chosen]


def _refine(points: Floats2, centres: Floats2) -> Floats2:
    for _ in range(_ROUNDS):
        sums = np.zeros_like(centres)
        np.add.at(sums, _likeness(points, centres).argmax(axis=1), points)
        centres = _directions(sums)
    return centres
