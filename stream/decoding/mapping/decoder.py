"""Records of another shape to the same structs that `EventDecoder` gives."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, compress, repeat
from operator import is_
from typing import Any

import msgspec
import numpy as np

from state.arrays import Ints
from state.errors import UsageError
from stream.decoding.events import (
    UNDECODABLE,
    Event,
    EventDecoder,
    Events,
    RefusedError,
    Rule,
    check_limits,
    doubtful,
    not_json,
    without_non_finite,
)
from stream.decoding.mapping.compiler import Compiler, Outcome, Problem
from stream.decoding.mapping.rules import MappingRule, as_source
from stream.decoding.settings import InputSettings
from stream.records import MAX_RECORD_BYTES, Outputs, Records

MAX_MAPPED_BYTES = 4 * MAX_RECORD_BYTES
_CHUNK = 512
"""Records at a time: few enough for their passing objects to stay in the processor's cache."""


def event_decoder(shape: type[Event], rules: Mapping[str, Rule], settings: InputSettings) -> EventDecoder[Event]:
    return MappedDecoder(shape, rules, settings) if settings.mapped else EventDecoder(shape, rules)


class MappedDecoder(EventDecoder[Event]):
    def __init__(self, shape: type[Event], rules: Mapping[str, Rule], settings: InputSettings) -> None:
        super().__init__(shape, rules)
        fields = msgspec.structs.fields(shape)
        self._required = [field.encode_name for field in fields if field.required]
        self._mapping = settings.rules_for([field.encode_name for field in fields])
        _check_fit(self._mapping, self._required)
        try:
            self._parse, self._apply = Compiler(self._mapping, settings).compile()
        except ValueError as error:  # msgspec refuses names with quotes, backslashes or control characters.
            raise UsageError(f"input: the mapping can't be used: {error}") from None
        self._list: Any = list[shape]  # type: ignore[valid-type]

    def decode(self, records: Records, outputs: Outputs) -> Events[Event]:
        outputs.mapped = True
        structs: list[Event] = []
        positions = [np.empty((2, 0), np.int64)]
        for start in range(0, len(records), _CHUNK):
            part = records[start : start + _CHUNK]
            found = self._decode_part(part, outputs)
            structs += found.structs
            positions.append(np.array([found.record + start, found.index]))
        return Events(structs, *np.concatenate(positions, axis=1))

    def _decode_part(self, records: Records, outputs: Outputs) -> Events[Event]:
        outcomes = self._outcomes(records)
        kinds = set(map(type, outcomes))
        record, index = np.arange(len(records)), np.zeros(len(records), np.int64)
        if list in kinds:
            outcomes, record, index = _flattened(outcomes, records)
        if kinds != {dict}:
            is_event = np.fromiter(map(is_, map(type, outcomes), repeat(dict)), np.bool_, len(outcomes))
            for place in np.flatnonzero(~is_event).tolist():
                if type(outcome := outcomes[place]) is str:
                    outputs.skipped[outcome] += 1
                else:
                    outputs.reject(records, int(record[place]), int(index[place]), *outcome)
            outcomes, record, index = list(compress(outcomes, is_event.tolist())), record[is_event], index[is_event]
        try:
            return Events(msgspec.convert(outcomes, self._list, strict=False), record, index)
        except msgspec.ValidationError:
            structs, kept = [], []
        for place, event in enumerate(outcomes):
            try:
                structs.append(self._convert(event))
                kept.append(place)
            except RefusedError as refusal:
                outputs.reject(records, int(record[place]), int(index[place]), *refusal.args)
        return Events(structs, record[kept], index[kept])

    def _outcomes(self, records: Records) -> list[Any]:
        values = list(records.values)
        for place in doubtful(values):
            try:
                check_limits(values[place])
            except RefusedError:
                values[place] = b""  # It fails unread, and the second try says why.
        outcomes: list[Any] = []
        while True:
            done = len(outcomes)
            messages = map(self._parse, values[done:])
            try:  # What came before a failure stays in the list.
                outcomes.extend(map(self._apply, messages, records.times_ms[done:], records.keys[done:]))
                return outcomes
            except (*UNDECODABLE, RefusedError):
                outcomes.append(self._second_try(records, len(outcomes)))

    def _second_try(self, records: Records, place: int) -> Any:
        value = records.values[place]
        try:
            check_limits(value)
            return self._apply(self._parse(without_non_finite(value)), records.times_ms[place], records.keys[place])
        except UNDECODABLE as error:
            return Problem(*not_json(value, error).args)
        except RefusedError as refusal:
            return Problem(*refusal.args)

    def _convert(self, event: dict[str, Any]) -> Event:
        try:
            return msgspec.convert(event, self._shape, strict=False)
        except msgspec.ValidationError:
            pass
        for name in self._required:
            if event[name] is None:
                sources = (as_source(rule.fields[name]) for rule in self._mapping if rule.fields)
                paths = ", ".join(dict.fromkeys(f"`{path}`" for source in sources for path in source.paths()))
                raise RefusedError("missing_field", f"`{name}` is missing; the mapping reads it from {paths}")
        struct: Any = self._field_by_field(msgspec.Raw(_encode(event)))
        for field, _ in self._fields:
            if field.type is Any:  # A time that is already read would not survive as JSON.
                setattr(struct, field.name, event.get(field.encode_name))
        return struct  # type: ignore[no-any-return]


_encode = msgspec.json.Encoder(enc_hook=int).encode


def _check_fit(mapping: list[MappingRule], required: list[str]) -> None:
    for number, rule in enumerate(mapping, 1):
        if lacking := [name for name in required if rule.fields and name not in rule.fields]:
            raise UsageError(f"input: rule {number} of the mapping has no `{lacking[0]}`, which this pipeline needs.")


def _flattened(outcomes: list[Any], records: Records) -> tuple[list[Any], Ints, Ints]:
    """Each outcome with its record and its place there, but for those that other partitions take."""
    flat: list[Outcome] = []
    record: list[int] = []
    index: list[int] = []
    for position, outcome in enumerate(outcomes):
        found = outcome if type(outcome) is list else [outcome]
        if len(found) * len(records.values[position]) > MAX_MAPPED_BYTES and _too_large(found):
            found = [Problem("too_large", f"the record's events come to more than {MAX_MAPPED_BYTES:,} bytes")]
        share = records.shares[position] if records.shares else None
        places = share.places(len(found)) if share else range(len(found))
        flat += map(found.__getitem__, places)
        record += repeat(position, len(places))
        index += places
    return flat, np.array(record, np.int64), np.array(index, np.int64)


def _too_large(found: list[Outcome]) -> bool:
    sizes: Iterator[int] = map(len, map(_encode, found))
    return any(total > MAX_MAPPED_BYTES for total in accumulate(sizes))
