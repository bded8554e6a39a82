"""A mapping as its user writes it."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from stream.decoding.events import Fields
from stream.decoding.mapping.paths import BUILT_IN, parse_path

Scalar = str | int | float | bool
_MAX_LEVELS = 2
_IN_EVERY_TABLE = ("price", "bid", "ask", "item")
"""Fields that an event may lack, though a table that the rule suits has their columns."""


def listed(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


class _Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Source(_Settings, frozen=True, kw_only=True):
    """Where one field comes from. The steps apply in this order."""

    path: str | tuple[str, ...] = ()
    """The first of these that holds a value."""
    missing: tuple[Scalar, ...] = ()
    join: tuple[str, ...] = ()
    separator: Annotated[str, Meta(max_length=8)] = ":"
    remove: str = ""
    rename: dict[str, Scalar] = {}
    scale: Annotated[float, Meta(gt=-1e30, lt=1e30)] | None = None
    whole_only: bool = False
    """Scale only what is written without a fraction."""
    value: Scalar | None = None
    """A constant, or with a path what stands in for no value."""
    offset: str | None = None
    dates_only: bool = False
    """Add the offset only to what is written without a time of day."""

    def __post_init__(self) -> None:
        if self.path and self.join:
            raise ValueError("a field takes `path` or `join`, not both")
        if not self.paths() and self.value is None:
            raise ValueError("a field needs `path`, `join` or `value`")
        self.offset_us()

    def paths(self) -> tuple[str, ...]:
        return self.join or listed(self.path)

    def offset_us(self) -> int:
        if self.offset is None:
            return 0
        from learners.decay import parse_duration_us

        return parse_duration_us(self.offset.removeprefix("-")) * (-1 if self.offset.startswith("-") else 1)


Sources = dict[str, str | tuple[str, ...] | Source]


def as_source(given: str | tuple[str, ...] | Source) -> Source:
    return given if isinstance(given, Source) else Source(path=given)


class MappingRule(_Settings, frozen=True, kw_only=True):
    each: str | tuple[str, ...] = ()
    when: dict[str, Scalar | tuple[Scalar, ...]] = {}
    has: str | tuple[str, ...] = ()
    fields: Sources = {}
    skip: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9_]{0,39}\Z")] | None = None

    def __post_init__(self) -> None:
        levels = listed(self.each)
        if bool(self.fields) == bool(self.skip):
            raise ValueError("a rule needs either `fields` or `skip`")
        if len(levels) > _MAX_LEVELS or any(parse_path(level).up or level in BUILT_IN for level in levels):
            raise ValueError(f"`each` names an array, or up to {_MAX_LEVELS} arrays of which each is inside the last")
        for path in self.paths():
            if parse_path(path).up > len(levels):
                raise ValueError(f"{path!r} climbs out of more arrays than the rule's `each` enters")
        if any(as_source(source).offset for name, source in self.fields.items() if name != "ts"):
            raise ValueError("only `ts` takes an `offset`")

    def tested(self) -> tuple[str, ...]:
        return *self.when, *listed(self.has)

    def paths(self) -> Iterator[str]:
        yield from self.tested()
        for source in self.fields.values():
            yield from as_source(source).paths()


def columns_of(rules: Sequence[MappingRule], fields: Fields, named: Container[str] | None) -> list[Fields]:
    """What each rule that makes events expects of a table. The user `named` these fields, or with None all."""
    tested = [path for rule in rules if not rule.each for path in rule.tested()]
    tables = []
    for rule in rules:
        known, required = [*tested], [*rule.tested()]
        numbers: list[str] = []
        for name in filter(rule.fields.__contains__, fields.known):
            source = as_source(rule.fields[name])
            known += source.paths()
            needed = name in fields.required or (name in _IN_EVERY_TABLE and (named is None or name in named))
            if needed and source.value is None and (source.join or len(source.paths()) == 1):
                required += source.paths()
            if name in fields.numbers and not (source.remove or source.rename or source.whole_only or source.join):
                numbers += source.paths()
        if rule.each:
            known = required = [listed(rule.each)[0]]
            numbers = []
        if rule.fields:
            tables.append(Fields(_titles(known), _titles(required), _titles(numbers)))
    return tables


def _titles(paths: Iterable[str]) -> tuple[str, ...]:
    firsts = (step for path in paths if path not in BUILT_IN for step in parse_path(path).steps[:1])
    return tuple(dict.fromkeys(step for step in firsts if isinstance(step, str)))
