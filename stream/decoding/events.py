"""JSON records to structs of any event shape. One call decodes a clean record; any other is taken field by field."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np

from state.arrays import Ints
from stream.records import MAX_RECORD_BYTES, Outputs, Records

MAX_NESTING = 64
MAX_EVENTS_PER_RECORD = 10_000
BLANKS = frozenset({"", "null", "none", "nan", "na", "n/a", "#n/a"})
"""Ways to write, in lower case, that a number is absent."""

Event = TypeVar("Event", bound=msgspec.Struct)

UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_STRINGS = re.compile(_STRING, re.DOTALL)
_STRING_OR_NON_FINITE = re.compile(rb"(%b)|NaN|-?Infinity" % _STRING, re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_NOT_STRUCTURE = bytes(set(_NOT_BRACKETS) - set(b'"'))
_ONLY = range(1)
_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])
_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Rule(NamedTuple):
    """What a field must be, in words, and the reason for rejecting its event otherwise."""

    expected: str
    reason: str | None
    """With None, a value that breaks the rule counts as absent."""


class Fields(NamedTuple):
    """What an event shape expects of a table."""

    known: tuple[str, ...]
    required: tuple[str, ...]
    numbers: tuple[str, ...]


class RefusedError(Exception):
    """Holds a reason and a detail."""


@dataclass(slots=True)
class Events(Generic[Event]):
    structs: list[Event]
    record: Ints
    index: Ints


class EventDecoder(Generic[Event]):
    """In a field of type `Any`, a number with a fraction or an exponent arrives as its text, so no digit is lost."""

    def __init__(self, shape: type[Event], rules: Mapping[str, Rule]) -> None:
        self._shape = shape
        self._rules = rules
        self._one: Callable[[bytes], Event] = json_decoder(shape)
        many: Any = list[shape]  # type: ignore[valid-type]
        self._one_or_many: Callable[[bytes], Event | list[Event]] = json_decoder(shape | many)
        self._fields = [(field, json_decoder(field.type)) for field in msgspec.structs.fields(shape)]

    def decode(self, records: Records, outputs: Outputs) -> Events[Event]:
        values = records.values
        if values and values[0].startswith(b"["):
            return self._decode_arrays(records, outputs)
        decode = self._one if _plainly_within_limits(values) else self._one_within_limits
        structs: list[Event] = []
        irregular: dict[int, Sequence[int]] = {}
        remaining, position = iter(values), 0
        while True:
            before = len(structs)
            try:
                structs.extend(map(decode, remaining))  # What came before a failure stays in the list.
                break
            except (*UNDECODABLE, RefusedError):
                position += len(structs) - before
            places, events = self._decode_record(records, position, outputs)
            structs += events
            irregular[position] = places
            position += 1
        if not irregular:
            return Events(structs, np.arange(len(values)), np.zeros(len(values), np.int64))
        return Events(structs, *_positions([irregular.get(position, _ONLY) for position in range(len(values))]))

    def _decode_arrays(self, records: Records, outputs: Outputs) -> Events[Event]:
        """The same events, but quickest where most records hold many."""
        structs: list[Event] = []
        places = []
        for position in range(len(records)):
            own_places, events = self._decode_record(records, position, outputs)
            structs += events
            places.append(own_places)
        return Events(structs, *_positions(places))

    def _decode_record(self, records: Records, position: int, outputs: Outputs) -> tuple[Sequence[int], list[Event]]:
        """A record's good events, and their places in it."""
        if (events := self._clean(records.values[position])) is not None:
            return range(len(events)), events
        found, refused = self._take_apart(records.values[position])
        for index, problem in refused.items():
            outputs.reject(records, position, index, *problem)
        return list(found), list(found.values())

    def _clean(self, value: bytes) -> list[Event] | None:
        if len(value) > MAX_RECORD_BYTES:
            return None
        try:
            decoded = self._one_or_many(value)
            events = decoded if isinstance(decoded, list) else [decoded]
            # Each event has one brace of its own, so only the other openings can add depth.
            if _openings(value) - len(events) >= MAX_NESTING:
                check_limits(value)
        except (*UNDECODABLE, RefusedError):
            return None
        return events if len(events) <= MAX_EVENTS_PER_RECORD else None

    def _one_within_limits(self, value: bytes) -> Event:
        check_limits(value)
        return self._one(value)

    def _take_apart(self, value: bytes) -> tuple[dict[int, Event], dict[int, tuple[str, str]]]:
        """A record's events and its rejections, by their place in it."""
        found, refused = {}, {}
        try:
            check_limits(value)
            elements = _elements(value)
        except RefusedError as refusal:
            return {}, {0: refusal.args}
        for index, element in enumerate(elements):
            try:
                found[index] = self._field_by_field(element)
            except RefusedError as refusal:
                refused[index] = refusal.args
        return found, refused

    def _field_by_field(self, element: msgspec.Raw) -> Event:
        try:
            members = _MEMBERS.decode(element)
        except UNDECODABLE:
            raise RefusedError("malformed", f"an event must be a JSON object in UTF-8, not {_quote(element)}") from None
        given = {}
        for field, decode in self._fields:
            raw, rule = members.get(field.encode_name), self._rules[field.name]
            if raw is None:
                if field.required:
                    raise RefusedError(
                        "missing_field", f"`{field.encode_name}` is missing; the fields are {list(members)[:20]}"
                    )
                continue
            try:
                given[field.name] = decode(raw)
            except UNDECODABLE:
                if field.required or (rule.reason and _quote(raw).strip('" ').lower() not in BLANKS):
                    raise RefusedError(
                        rule.reason, f"`{field.encode_name}` is {_quote(raw)}, not {rule.expected}"
                    ) from None
        return self._shape(**given)


def json_decoder(shape: Any, strict: bool = False) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(shape, strict=strict, float_hook=str).decode


def _quote(raw: msgspec.Raw) -> str:
    return bytes(raw)[:80].decode(errors="backslashreplace")


def split_record(value: bytes) -> list[bytes]:
    """A record that has been decoded, as one record for each of its events."""
    return list(map(bytes, _elements(value)))


def without_non_finite(value: bytes) -> bytes:
    if b"NaN" in value or b"Infinity" in value:  # Not JSON, but Python's own encoder writes them.
        return _STRING_OR_NON_FINITE.sub(lambda match: match[1] or b"null", value)
    return value


def not_json(value: bytes, error: Exception) -> RefusedError:
    return RefusedError("malformed", f"not JSON: {error}" if value else "the record is empty")


def too_many_events() -> RefusedError:
    return RefusedError("too_large", f"the record holds more than {MAX_EVENTS_PER_RECORD:,} events")


def _elements(value: bytes) -> list[msgspec.Raw]:
    value = without_non_finite(value)
    try:
        is_array = value.lstrip().startswith(b"[")
        elements = _ELEMENTS.decode(value) if is_array else [msgspec.json.decode(value, type=msgspec.Raw)]
    except UNDECODABLE as error:
        raise not_json(value, error) from None
    if len(elements) > MAX_EVENTS_PER_RECORD:
        raise too_many_events()
    return elements


def _plainly_within_limits(values: Sequence[bytes]) -> bool:
    """True only if `check_limits` would pass every record that is valid JSON."""
    longest = max(map(len, values), default=0)
    if longest <= 2 * MAX_NESTING:
        return True
    if longest > MAX_RECORD_BYTES:
        return False
    joined = b"\n".join(values)
    if b"[" in joined:
        return False
    # Every object opens with a brace, so only a record with no brace could hide another's surplus.
    codes = np.frombuffer(joined, np.uint8)
    return bool(
        np.count_nonzero(codes == ord("{")) - len(values) < MAX_NESTING and min(values)[:1] == b"{" == max(values)[:1]
    )


def doubtful(values: Sequence[bytes]) -> list[int]:
    """The positions of the only records that `check_limits` could refuse."""
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    ends = lengths.cumsum()
    openings = np.flatnonzero(np.frombuffer(b"".join(values), np.uint8) | 0x20 == ord("{"))  # Or "[".
    counts = openings.searchsorted(ends) - openings.searchsorted(ends - lengths)
    return np.flatnonzero((counts > MAX_NESTING) | (lengths > MAX_RECORD_BYTES)).tolist()


def _openings(value: bytes) -> int:
    if len(value) < 2048:
        return value.count(b"[") + value.count(b"{")
    return int(np.count_nonzero(np.frombuffer(value, np.uint8) | 0x20 == ord("{")))


def check_limits(value: bytes) -> None:
    if len(value) > MAX_RECORD_BYTES:
        raise RefusedError("too_large", f"the record is longer than {MAX_RECORD_BYTES:,} bytes")
    if _openings(value) > MAX_NESTING:
        # Without escapes, dropping quotes in pairs leaves every bracket inside or outside a string as it was.
        outline = value if b"\\" in value else value.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
        brackets = _STRINGS.sub(b"", outline).translate(None, _NOT_BRACKETS)
        # As in an order book, or an array of events: wide, not deep. Each replacement takes off a level at most.
        if len(brackets.replace(b"[]", b"").replace(b"{}", b"").replace(b"{}", b"")) <= MAX_NESTING - 3:
            return
        steps: Iterable[int] = (1 if bracket in b"[{" else -1 for bracket in brackets)
        if any(depth > MAX_NESTING for depth in accumulate(steps)):
            raise RefusedError("too_large", f"the record is nested more than {MAX_NESTING} deep")


def _positions(places: list[Sequence[int]]) -> tuple[Ints, Ints]:
    """Each event's record and place in it, from each record's places."""
    counts = np.fromiter(map(len, places), np.int64, len(places))
    record, starts = np.arange(len(places)).repeat(counts), counts.cumsum() - counts
    index = np.arange(len(record)) - starts[record]
    for position, own in enumerate(places):
        if not isinstance(own, range):
            index[starts[position] : starts[position] + len(own)] = own
    return record, index
