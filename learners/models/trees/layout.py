"""The arrays that hold trees. A regression has one output, and a classifier has one for each class.

Nodes come in sibling pairs after the root: pair p holds nodes 2p - 1 and 2p, and brings line p of the candidates.
A right child uses its pair's line and a left child inherits its parent's, so there is just one line for each leaf.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from state.arrays import ArrayType, Floats, Floats2, Floats3, Floats4, Ints

DEEPEST = 24
_TEST = [("threshold", "f8"), ("feature", "i4"), ("missing_left", "?")]
NODE = np.dtype(
    [
        *_TEST,
        ("used", "?"),
        ("left", "i4"),  # 0 in a leaf. The right child is the next node.
        ("line", "i4"),
        ("weight", "f4"),
        ("traffic", "f4"),  # Fades with the tree's events, so it also falls in a node that nothing reaches.
        ("waited", "f4"),  # Weight since a leaf last tried to split, or since a branch split.
        ("noise", "f4"),
        ("agreement", "f4"),  # Sum of (subtree - node) * (label - node).
        ("departure", "f4"),  # Sum of (subtree - node) ** 2.
        ("recent_lead", "f4"),  # From -1 to 1: how much more often the subtree is closer than the node.
        ("usual_lead", "f4"),
    ],
    align=True,
)
CANDIDATE = np.dtype(
    [*_TEST, ("used", "?"), ("output", "i2"), *((name, "f4") for name in ("weight", "sum", "left_weight", "left_sum"))],
    align=True,
)
TALLY = np.dtype([("random", "u8"), ("events", "i8"), ("outputs", "i8"), ("mean_weight", "f8"), ("power", "f8")])

# Records of the types above, whose fields a type checker can't see.
Node: TypeAlias = Any
Candidate: TypeAlias = Any
Tally: TypeAlias = Any
Nodes = Annotated[NDArray[np.void], ArrayType(NODE, 1)]
Candidates = Annotated[NDArray[np.void], ArrayType(CANDIDATE, 1)]


class State(NamedTuple):
    tally: Annotated[NDArray[np.void], ArrayType(TALLY, 1)]
    scales: Floats3
    label_scale: Floats2
    nodes: Annotated[NDArray[np.void], ArrayType(NODE, 3)]
    candidates: Annotated[NDArray[np.void], ArrayType(CANDIDATE, 4)]
    levels: Floats4
    centres: Annotated[NDArray[np.float32], ArrayType(np.float32, 4)]
    """The mean of the standardised features in each node."""
    slopes: Annotated[NDArray[np.float32], ArrayType(np.float32, 5)]
    """In the label's deviations for each of the feature's."""
    recent: Floats3
    gains: Floats2


class Tree(NamedTuple):
    """Views of one tree of one row."""

    nodes: Nodes
    candidates: NDArray[np.void]
    levels: Floats2
    centres: NDArray[np.float32]
    slopes: NDArray[np.float32]


class Rule(NamedTuple):
    classifies: bool
    resampled: bool
    boosted: bool
    tracking: bool
    learning_rate: float
    candidate_share: float
    slope_rate: float
    memory: float
    split_every: float
    split_evidence: float
    overlap: float
    max_depth: int
    seed: int


class Scratch(NamedTuple):
    z: Floats
    """The standardised features."""
    target: Floats
    base: Floats
    """What the earlier stages of boosting predict; otherwise zeros."""
    total: Floats
    path: Ints
    own: Floats2
    """Each node's own prediction, along the path."""
    mixed: Floats2
    """The prediction of each node's subtree, along the path."""
    errors: Floats
    pending: Ints
    signals: Floats2
