"""Pairs rows with labels that come apart from them, and turns events into predict and learn operations."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from learners.supervised.settings import SupervisedSettings
from state.arrays import Ints
from state.columns import Objects
from state.table import ABSENT, Table

COUNTS = ("issued", "expired", "dropped", "unmatched")


class Status(IntEnum):
    WAITING = 0
    EARLY = 1
    """A label whose row has not come."""
    LABELLED = 2
    EXPIRED = 3


class Entry(msgspec.Struct, array_like=True, gc=False):
    scope: int
    id: str
    serial: int
    status: Status
    model: int
    deadline: int
    label: float | bytes | None
    weight: float
    served: bytes | int = b""
    """What the row was served. Until its batch ends, the operation that serves it."""


class Event(NamedTuple):
    is_row: bool
    model: int
    id: str | None
    ts_us: int
    label: Any
    weight: float
    """NaN if it names none."""


class Step(NamedTuple):
    """An operation. It learns if it has a label."""

    event: int
    model: int
    label: Any
    weight: float
    served: bytes | int


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    waiting: list[Entry] = field(default_factory=list)
    refused: list[tuple[int, Status]] = field(default_factory=list)
    """Labels whose row is past learning, and why."""


class Clocks(NamedTuple):
    latest: Ints


class Counts(NamedTuple):
    counts: Ints


class Pending:
    """A ring of the latest `max_pending` ids that came without a label, or without a row.

    An id and its clock belong to a scope: the model's row if labels carry the key, and otherwise the whole task.
    """

    def __init__(self, models: Table, shared: Table, settings: SupervisedSettings) -> None:
        self.table, self._shared = Table(settings.max_pending), shared
        decode = msgspec.msgpack.Decoder(Entry).decode
        self._ring = self.table.add("entry", Objects[Entry](msgspec.msgpack.encode, decode, 500))
        self._scoped, self._timeout, self._timed = (
            settings.labels_carry_key,
            settings.timeout,
            settings.timed_out_by_clock,
        )
        self._clocks = (models if self._scoped else shared).declare("clock", Clocks)
        self._counts = {name: shared.declare(f"pending.{name}", Counts) for name in COUNTS}
        default = settings.default_label
        self._default = (
            None if default is None else msgspec.json.encode(default) if settings.classes else float(default)
        )
        self._queued = 0

    @cached_property
    def _by_id(self) -> dict[tuple[int, str], Entry]:
        """Built on first use, which follows any restore."""
        return {(entry.scope, entry.id): entry for entry in self._entries()}

    @cached_property
    def _deadlines(self) -> dict[int, list[tuple[int, int]]]:
        heaps = defaultdict(list)
        for entry in sorted(self._entries(), key=lambda entry: (entry.deadline, entry.serial)):
            if entry.status == Status.WAITING:
                heaps[entry.scope].append((entry.deadline, entry.serial))
        return heaps

    @property
    def idle(self) -> bool:
        """Whether a row that needn't wait can pass it by."""
        return not (self._timeout or self._by_id)

    def plan(self, events: Iterable[Event]) -> Plan:
        plan = Plan()
        for place, event in enumerate(events):
            scope = event.model if self._scoped else 0
            if self._timeout:
                self._expire(scope, self._tick(scope, event), place, plan)
            entry = None if event.id is None else self._by_id.get((scope, event.id))
            waits = entry and entry.status == Status.WAITING and (not event.is_row or entry.model == event.model)
            if entry and waits and event.label is not None:
                self._settle(entry, Status.LABELLED, event.label, event.weight, place, plan)
            elif event.is_row:
                self._serve(scope, event, entry, place, plan)
            elif entry:
                plan.refused.append((place, entry.status))
            else:
                self._add(scope, event, Status.EARLY)
        return plan

    def advance(self, ts_us: int) -> Plan:
        plan = Plan()
        for scope in sorted(self._deadlines) if self._timed else ():
            self._expire(scope, ts_us, 0, plan)
        return plan

    def forget(self, models: Iterable[int] = (), event_id: str | None = None) -> None:
        gone = set(models)
        for entry in [entry for entry in self._by_id.values() if entry.model in gone or entry.id == event_id]:
            self._remove(entry, lost=True)

    def figures(self) -> dict[str, int]:
        waiting = sum(entry.status == Status.WAITING for entry in self._by_id.values())
        return {"waiting": waiting} | {name: int(self._counts[name].arrays.counts[0]) for name in COUNTS[1:]}

    def _entries(self) -> Iterator[Entry]:
        return (entry for entry in self._ring.values if entry is not None)

    def _count(self, name: str) -> int:
        counts = self._counts[name].arrays.counts
        counts[0] = (before := counts.item(0)) + 1
        self._shared.changed[0] = True
        return int(before)

    def _tick(self, scope: int, event: Event) -> int:
        """The time now. A jump beyond the timeout counts only once the next event bears it out."""
        clocks = self._clocks.arrays.latest
        before: int = clocks.item(scope)
        clocks[scope] = now = (event.ts_us or before) if self._timed else before + event.is_row
        self._shared.changed[0] = True
        return before if now - before > self._timeout else now

    def _expire(self, scope: int, now: int, place: int, plan: Plan) -> None:
        heap = self._deadlines[scope]
        while heap and heap[0][0] < now:
            serial = heapq.heappop(heap)[1]
            entry = self._ring.values[serial % self.table.limit]
            if entry and entry.serial == serial and entry.status == Status.WAITING:
                self._count("expired")
                self._settle(entry, Status.EXPIRED, self._default, math.nan, place, plan)

    def _settle(self, entry: Entry, status: Status, label: Any, weight: float, place: int, plan: Plan) -> None:
        if label is not None:
            plan.steps.append(Step(place, entry.model, label, _first_known(weight, entry.weight), entry.served))
        entry.status, entry.served, entry.label = status, b"", None
        self.table.changed[entry.serial % self.table.limit] = True

    def _serve(self, scope: int, event: Event, entry: Entry | None, place: int, plan: Plan) -> None:
        op = len(plan.steps)
        plan.steps.append(Step(place, event.model, None, 1.0, op))
        if entry and entry.status == Status.EARLY:
            label, weight = entry.label if event.label is None else event.label, entry.weight
            entry.model, entry.served, entry.weight = event.model, op, event.weight
            self._settle(entry, Status.LABELLED, label, weight, place, plan)
        elif event.label is not None:
            plan.steps.append(Step(place, event.model, event.label, _first_known(event.weight), op))
        elif event.id is not None:
            if entry:
                self._remove(entry, lost=False)
            entry = self._add(scope, event, Status.WAITING)
            entry.served = op
            plan.waiting.append(entry)

    def _add(self, scope: int, event: Event, status: Status) -> Entry:
        serial = self._count("issued")
        slot = serial % self.table.limit
        if slot == len(self.table):
            self.table.admit(list(map(str, range(slot, min(self.table.limit, 2 * slot + 1, slot + 1024)))))
        if oldest := self._ring.values[slot]:
            self._remove(oldest, lost=True)
        deadline = self._clocks.arrays.latest.item(scope) + self._timeout
        model = event.model if event.is_row or self._scoped else ABSENT
        entry = Entry(scope, str(event.id), serial, status, model, deadline, event.label, event.weight)
        if self._timeout and status == Status.WAITING:
            self._queued += 1
            if self._queued % self.table.limit == 0:  # Rebuilding sheds the deadlines of rows that have left.
                self.__dict__.pop("_deadlines", None)
            heapq.heappush(self._deadlines[scope], (deadline, serial))
        self._ring.values[slot] = self._by_id[scope, entry.id] = entry
        self.table.changed[slot] = True
        return entry

    def _remove(self, entry: Entry, lost: bool) -> None:
        if lost and entry.status <= Status.EARLY:
            self._count("unmatched" if entry.status == Status.EARLY else "dropped")
        del self._by_id[entry.scope, entry.id]
        slot = entry.serial % self.table.limit
        self._ring.values[slot], self.table.changed[slot] = None, True


def _first_known(*weights: float) -> float:
    for weight in weights:
        if not math.isnan(weight):
            return weight
    return 1.0
