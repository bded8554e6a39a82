"""The pipeline kinds, and what each must offer to a task."""

import importlib
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, cast

import msgspec

from state.arrays import Ints
from state.table import Table
from stream.decoding.events import Fields
from stream.records import Clock, Lookups, Outputs, Records

KINDS = {
    "forecast": "stream.pipelines.forecast:ForecastPipeline",
    "recommend": "stream.pipelines.recommend:RecommendPipeline",
    "risk": "stream.pipelines.risk:RiskPipeline",
    "supervised": "stream.pipelines.supervised:SupervisedPipeline",
}


class Reading(NamedTuple):
    """A figure for Prometheus, pooled over a task's keys. Its labels come from the config, never from events."""

    name: str
    help: str
    labels: dict[str, str]
    value: float


def pending_labels(count: float) -> Reading:
    return Reading("pending_labels", "Predictions that await their label.", {}, count)


class Routes(NamedTuple):
    """For each well-formed event of a batch: where it is, when it happened, and the key of the model that needs it."""

    record: Ints
    index_in_record: Ints
    ts_us: Ints
    keys: list[str]


class Needs(NamedTuple):
    """What a pipeline asks of the sequencer."""

    merged: bool = False
    """A model needs events from every partition, in order."""
    spread: bool = True
    """Each key of `Routes` has a model of its own, so that they can be shared among tasks."""
    clocks: bool = False
    """Time must pass on a quiet feed."""
    key_table: str | None = None
    """The table that holds all of a key's model in one row, if there is one, so that keys can move between tasks."""


class Pipeline(Protocol):
    """All that it learns lives in `tables`, and follows from its settings and the ordered records alone."""

    Settings: ClassVar[type[msgspec.Struct]]
    """Every setting that affects state. Once built, it spells out all defaults, nested ones too."""
    tables: dict[str, Table]

    def __init__(self, settings: Any) -> None: ...

    def process(self, records: Records, outputs: Outputs, catch_up: bool) -> None:
        """Predict and learn from event and label records, in order."""

    def advance(self, clock: Clock, outputs: Outputs, catch_up: bool) -> None:
        """Let time pass without an event."""

    def erase(self, key: str) -> None: ...

    def lookups(self, outputs: Outputs) -> Lookups:
        """What these outputs, just made, change among the values in Redis."""

    @classmethod
    def needs(cls, settings: Any) -> Needs: ...

    @classmethod
    def fields(cls, settings: Any) -> Fields:
        """What it expects of a table's columns."""

    def readings(self) -> list[Reading]: ...

    def summary(self) -> dict[str, Any]:
        """How well it has predicted so far, as plain JSON values."""

    def explain(self, key: str) -> dict[str, Any]:
        """What it knows about a key, in words and plain JSON values. KeyError if it holds no such key."""

    def understand(self, records: Records, outputs: Outputs) -> list[dict[str, Any]]:
        """The events in these records, as the models would get them. Nothing is learned."""

    def route(self, records: Records, outputs: Outputs) -> Routes:
        """Decode just enough to order and place the events. Nothing is learned."""

    @classmethod
    def warm_up(cls, settings: Any) -> None:
        """Compile every kernel that these settings use."""


def pipeline_class(kind: str) -> type[Pipeline]:
    module, name = KINDS[kind].split(":")
    return cast(type[Pipeline], getattr(importlib.import_module(module), name))


def latest_by_key(table: Table, keys: Sequence[str], outputs: Sequence[msgspec.Struct]) -> dict[str, Any]:
    """The last output of each key that the table holds, and None for each that it has just lost."""
    latest: dict[str, Any] = dict(zip(keys, outputs, strict=True))
    for key in [key for key in latest if key not in table.rows]:
        del latest[key]
    return latest | dict.fromkeys(key for key in table.departed or () if key not in table.rows)
