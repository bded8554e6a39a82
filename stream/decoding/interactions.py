"""What users do with items, and what they ask for."""

from itertools import compress
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from state.arrays import Ints
from stream.decoding.events import Fields, Rule
from stream.decoding.ids import KEY_RULE, Key
from stream.decoding.mapping.decoder import event_decoder
from stream.decoding.settings import InputSettings
from stream.decoding.times import TimeReader
from stream.records import Outputs, Records

MAX_LIST_LENGTH = 1000
MAX_LISTED = 10_000
_Keys = Annotated[list[Key], Meta(max_length=MAX_LISTED)]

NEEDED: dict[str | None, tuple[str, ...]] = {
    "request": ("user",),
    **dict.fromkeys(("follow", "unfollow"), ("user", "target")),
    **dict.fromkeys(("link", "unlink"), ("item", "target")),
    **dict.fromkeys(("withdraw", "restore", "similar_items", "cluster"), ("item",)),
    "similar_users": ("user",),
}
"""The built-in actions, with their fields. Any other is a user touching an item."""


class Interaction(msgspec.Struct, gc=False):
    ts: Any
    user: Key | None = None
    item: Key | None = None
    action: Annotated[str, Meta(max_length=256)] | None = None
    rating: Annotated[float, Meta(gt=-1e15, lt=1e15)] | None = None
    target: Key | None = None
    id: Key | None = None
    count: Annotated[int, Meta(ge=0, le=MAX_LIST_LENGTH)] | None = None
    exclude: _Keys | None = None
    candidates: _Keys | None = None


_RULES = {
    "ts": Rule("a time", "bad_time"),
    **dict.fromkeys(("user", "item", "target", "id", "scope"), KEY_RULE),
    "action": Rule("a word", "bad_value"),
    "rating": Rule("a number within 1e15 of zero", "bad_value"),
    "count": Rule(f"a whole number from 0 to {MAX_LIST_LENGTH:,}", "bad_value"),
    **dict.fromkeys(("exclude", "candidates"), Rule(f"a list of up to {MAX_LISTED:,} item ids", "bad_value")),
}


class Decoded(NamedTuple):
    events: list[Interaction]
    """Each has its action in lower case, and the fields that this action needs."""
    scopes: list[str]
    record: Ints
    place: Ints
    ts_us: Ints

    def where(self, keep: Any) -> "Decoded":
        arrays = self.record[keep], self.place[keep], self.ts_us[keep]
        return Decoded(list(compress(self.events, keep)), list(compress(self.scopes, keep)), *arrays)


def interaction_fields(scope: str | None) -> Fields:
    return Fields((*Interaction.__struct_fields__, *filter(None, [scope])), ("ts", "user"), ("rating",))


class InteractionDecoder:
    def __init__(self, settings: InputSettings, scope: str | None) -> None:
        shape: Any = Interaction
        if scope:
            field = "scope", Key, msgspec.field(name=scope)
            shape = msgspec.defstruct("Scoped", [field], bases=(Interaction,), kw_only=True, gc=False)
        self._events = event_decoder(shape, _RULES, settings)
        self._times, self._scoped = TimeReader(settings), bool(scope)

    def decode(self, records: Records, outputs: Outputs) -> Decoded:
        found = self._events.decode(records, outputs)
        ts_us, bad_times = self._times.column([event.ts for event in found.structs])
        problems = {place: ("bad_time", detail) for place, detail in bad_times.items()}
        for place, event in enumerate(found.structs):
            event.action = event.action and event.action.strip().lower()
            for name in NEEDED.get(event.action, ("user", "item")):
                if getattr(event, name) is None:
                    problems[place] = "missing_field", f"`{name}` is missing, which this action needs"
        scopes = [f"{event.scope}" for event in found.structs] if self._scoped else [""] * len(ts_us)
        decoded = Decoded(found.structs, scopes, found.record, found.index, ts_us)
        for place, problem in problems.items():
            outputs.reject(records, int(found.record[place]), int(found.index[place]), *problem)
        return decoded.where(~np.isin(np.arange(len(ts_us)), list(problems))) if problems else decoded
