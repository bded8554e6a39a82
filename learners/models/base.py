"""What every model shares: the base of its settings, and the description of the features that it is built for."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import msgspec

from learners.ops import Learner
from state.arrays import Floats
from state.table import Table


class Design(NamedTuple):
    names: Sequence[str]
    lag_groups: Sequence[Sequence[int]] = ()
    """Each lists the columns that are consecutive lags of one series, in order."""
    overlap: float = 1.0
    """About how many consecutive labels share their outcome, and so carry the evidence of one."""
    intercept: bool = False
    """Whether the labels have a level to learn, as returns don't. A model's own setting overrides this."""
    classes: int = 0
    """0 for regression. Otherwise labels are 0.0, 1.0 and so on below this, numbered in order of first appearance."""


class Model(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    """A model's settings. A subclass gives its name as `tag`, checks itself in `__post_init__`, and builds."""

    classifies: ClassVar[bool] = False
    """Whether it builds a classifier itself when `design.classes` is set: one whose outputs are the probabilities of
    the classes, all zero before a row's first label. Any other model classifies as one regression for each class."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def timed(self) -> bool:
        """Whether the model reads the events' times."""
        return False

    def _check_ranges(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        """Both ends are allowed. A setting that this model doesn't have is passed over."""
        for name, (least, most) in ranges.items():
            if not least <= (value := getattr(self, name, least)) <= most:
                raise ValueError(f"`{name}` must be between {_shown(least)} and {_shown(most)}, not {value}")

    def build(self, table: Table, name: str, design: Design) -> Learner:
        """Declare the state in `table`, under `name`.

        A row of zeros is a model that has learned nothing. Zeros added at the end of the axes that count features
        are a new feature, which has been 0 so far.
        """
        raise NotImplementedError


def _shown(bound: float) -> str:
    return f"{bound:g}" if isinstance(bound, float) else str(bound)


@runtime_checkable
class Describable(Protocol):
    def describe(self, row: int) -> list[str]:
        """What the row has learned, in lines for people."""


@runtime_checkable
class Linear(Protocol):
    def coefficients(self, row: int) -> Floats:
        """The change in the prediction for one unit of each feature."""
