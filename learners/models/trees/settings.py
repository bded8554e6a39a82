"""The settings of the four tree models."""

from typing import ClassVar

from learners.models.base import Design, Model
from learners.models.trees.layout import DEEPEST, Rule
from learners.models.trees.learner import SingleTree, Trees
from state.table import Table

_MOST_LEAVES = 100_000
_RANGES = {
    "trees": (1, 1000),
    "max_leaves": (1, _MOST_LEAVES),
    "max_depth": (1, DEEPEST),
    "candidates": (6, 256),
    "split_every": (1, 1e6),
    "split_evidence": (0, 1e6),
    "memory": (1, 1e6),
    "slope_rate": (0, 1),
    "candidate_share": (0.01, 1),
    "learning_rate": (0.001, 1),
    "seed": (0, 2**63 - 1),
}


class _Shared(Model, frozen=True, kw_only=True):
    classifies: ClassVar[bool] = True

    max_leaves: int = 96
    max_depth: int = 16
    candidates: int = 24
    split_every: float = 16.0
    split_evidence: float = 5.0
    memory: float = 100.0
    slope_rate: float = 0.05
    tracking: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        self._check_ranges(_RANGES)
        if self._count() * self.max_leaves > _MOST_LEAVES:
            raise ValueError(f"`trees` times `max_leaves` must be at most {_MOST_LEAVES}")

    def _count(self) -> int:
        return int(getattr(self, "trees", 1))

    def build(self, table: Table, name: str, design: Design) -> Trees:
        rule = Rule(
            classifies=design.classes > 0,
            resampled=isinstance(self, BaggingSettings | ForestSettings),
            boosted=isinstance(self, BoostingSettings),
            # Overlapping labels resemble each other for a reason that a prediction can't use.
            tracking=bool(self.tracking and design.overlap == 1),
            learning_rate=float(getattr(self, "learning_rate", 1)),
            candidate_share=float(getattr(self, "candidate_share", 1)),
            slope_rate=float(self.slope_rate),
            memory=float(self.memory),
            split_every=float(self.split_every),
            split_evidence=float(self.split_evidence),
            overlap=float(design.overlap),
            max_depth=int(self.max_depth),
            seed=int(self.seed),
        )
        learner = SingleTree if isinstance(self, TreeSettings) else Trees
        return learner(table, name, design, rule, self._count(), self.max_leaves, self.candidates)


class TreeSettings(_Shared, frozen=True, kw_only=True, tag="tree"):
    """One tree, which prints as rules."""

    max_leaves: int = 128
    candidates: int = 48


class BaggingSettings(_Shared, frozen=True, kw_only=True, tag="bagging"):
    """The mean of trees that each weigh the events at random."""

    trees: int = 8


class ForestSettings(_Shared, frozen=True, kw_only=True, tag="forest"):
    """Bagging in which each split is chosen from a random part of the candidates."""

    trees: int = 10
    candidate_share: float = 0.6


class BoostingSettings(_Shared, frozen=True, kw_only=True, tag="boosting"):
    """Each tree learns what those before it miss."""

    trees: int = 8
    learning_rate: float = 0.3
