"""Rules to one Python function. Its source holds only names made here: the user's text is bound to them as data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, groupby
from typing import Any, NamedTuple

import msgspec

from stream.decoding.events import MAX_EVENTS_PER_RECORD, json_decoder, too_many_events
from stream.decoding.mapping import values
from stream.decoding.mapping.layout import SCALAR, Node
from stream.decoding.mapping.paths import BUILT_IN, INDEX, RECORD_KEY, RECORD_TIME, Search, Step, parse_path
from stream.decoding.mapping.rules import MappingRule, Source, as_source, listed
from stream.decoding.settings import InputSettings
from stream.decoding.times import TimeReader


class Problem(NamedTuple):
    reason: str
    detail: str


Outcome = dict[str, Any] | str | Problem
"""An event's fields, the reason for skipping it, or why it is rejected."""
Apply = Callable[[Any, int, bytes | None], Any]
"""From a message, its record's time and its key to an `Outcome`, or a list of them."""


@dataclass
class _Block:
    """Lines that run for a message or an element of an array, with the variables that they have set."""

    node: Node
    variable: str
    index: str = "0"
    lines: list[str] = field(default_factory=list)
    known: dict[str, str] = field(default_factory=dict)

    def branch(self) -> "_Block":
        return _Block(self.node, self.variable, self.index, [], dict(self.known))

    def add(self, opening: str, lines: list[str]) -> None:
        self.lines += [opening, *(" " + line for line in lines)]


class Compiler:
    def __init__(self, rules: Sequence[MappingRule], settings: InputSettings) -> None:
        self._rules, self._envelope, self._times = rules, settings.envelope, TimeReader(settings)
        self._reads_milliseconds = settings.time_unit in ("auto", "ms") and not settings.time_format
        self._names: dict[str, Any] = {}
        self._bound: dict[Any, str] = {}
        self._numbers = count()
        self._root = Node()
        for rule in rules:
            levels = [self._root]
            for array in listed(rule.each):
                levels.append(levels[-1].reach(parse_path(array).steps).inside())
            for up, steps in (parse_path(path) for path in rule.paths() if path not in BUILT_IN):
                levels[-1 - up].reach(steps)

    def compile(self) -> tuple[Callable[[bytes], Any], Apply]:
        """How to decode a message, and how to map it."""
        top = _Block(self._root, "message")
        kind = self._open_message(top)
        top.known[self._object(self._root, "message")] = "message"
        top.lines.append("empty = False")
        for arrays, rules in groupby(self._rules, lambda rule: listed(rule.each)):
            if arrays:
                self._expand([top], arrays, list(rules))
            else:
                self._choose([top], list(rules), "return {}")
        unmatched = self._unmatched([top], [rule for rule in self._rules if not rule.each])
        top.lines.append(f"return 'empty' if empty else {unmatched}")
        exec("\n ".join(["def apply(message, time, key):", *top.lines]), self._names)
        return json_decoder(kind, strict=True), self._names["apply"]

    def _open_message(self, top: _Block) -> Any:
        """An array is several messages, unless the rules read it by position."""
        root = self._root
        element: Any = root.element.kind if root.element else root.struct | list[Any] | SCALAR
        kind = root.struct | list[element] | SCALAR
        if self._envelope:
            wrapped = "wrapped", kind, msgspec.field(name=self._envelope, default=None)
            outer: Any = msgspec.defstruct("Envelope", [wrapped], bases=(root.struct,), gc=False)
            element = element if root.element else outer | list[Any] | SCALAR
            kind = outer | list[element] | SCALAR
            holds = f"type(message) is {self._bind(outer)} and message.wrapped is not None"
            top.add(f"if {holds}:", ["message = message.wrapped"])
        if root.element:
            top.lines.append("elements = message if type(message) is list else []")
            top.known[self._list(root, "message")] = "elements"
            other = f"message = {self._bind(root.struct())}"
        else:
            other = f"return {self._bind(_several)}(apply, message, time, key)"
        struct = self._bind(root.struct)
        top.add(f"if type(message) is not {struct} and not isinstance(message, {struct}):", [other])
        return kind

    def _choose(self, blocks: list[_Block], rules: list[MappingRule], deliver: str) -> None:
        for rule in rules:
            condition = self._condition(blocks, rule, 0)
            body = blocks[-1].branch()
            fields = [
                f"{self._bind(name)}: {self._field([*blocks[:-1], body], name, as_source(source))}"
                for name, source in rule.fields.items()
            ]
            outcome = self._bind(rule.skip) if rule.skip else f"{{{', '.join(fields)}}}"
            blocks[-1].add(f"if {condition}:", [*body.lines, deliver.format(outcome)])

    def _expand(self, blocks: list[_Block], arrays: tuple[str, ...], rules: list[MappingRule]) -> None:
        """Whatever is read from a parent is read once, ahead of the loop."""
        outer, depth = blocks[-1], len(blocks)
        node, variable = self._walk(outer, parse_path(arrays[0]).steps)
        elements = self._let(outer, self._list(node, variable))
        inner = _Block(node.inside(), f"element{depth}", f"index{depth}")
        if arrays[1:]:
            self._expand([*blocks, inner], arrays[1:], rules)
        else:
            self._choose([*blocks, inner], rules, "found.append({}); continue")
            inner.lines.append(f"found.append({self._unmatched([*blocks, inner], rules)})")
        loop = outer.branch()
        too_many = f"len(found) + len({elements}) > {MAX_EVENTS_PER_RECORD}"
        loop.add(f"if {too_many}:", [f"raise {self._bind(too_many_events)}()"])
        loop.add(f"for {inner.index}, {inner.variable} in enumerate({elements}):", inner.lines)
        if depth > 1:
            outer.lines += [*loop.lines, f"empty = empty or {variable} == []"]
            return
        wanted = " or ".join(self._condition(blocks, rule, len(arrays)) for rule in rules)
        ending = ["if found: return found", f"empty = empty or {variable} == []"]
        outer.add(f"if {wanted}:", ["found = []", *loop.lines, *ending])

    def _condition(self, blocks: list[_Block], rule: MappingRule, below: int) -> str:
        """Of the rule's tests, those that can be made this many levels above its events."""
        tests = []
        for path in rule.tested():
            if (up := parse_path(path).up - below) < 0:
                continue
            value = self._read(blocks, path, below)
            if path in rule.when:
                wanted = self._bind(values.spellings(listed(rule.when[path])))
                other = f"{value} is not None and {self._bind(values.among)}({value}, {wanted})"
                test = f"({value} in {wanted} if type({value}) is str else {other})"
            else:
                test = _present(value)
            tests.append(self._let(blocks[-1 - up], test) if up else test)
        return " and ".join(tests) or "True"

    def _unmatched(self, blocks: list[_Block], rules: list[MappingRule]) -> str:
        paths = tuple(dict.fromkeys(path for rule in rules for path in rule.tested()))
        arrays = [listed(rule.each)[0] for rule in self._rules if rule.each and len(blocks) == 1]
        found = ", ".join(self._read(blocks, path) for path in paths)
        return f"{self._bind(partial(_no_rule, paths, tuple(dict.fromkeys(arrays))))}({found})"

    def _field(self, blocks: list[_Block], name: str, source: Source) -> str:
        paths = source.paths()
        # A field that only parents supply is worked out once, for all their events.
        block = blocks[-1 - min((parse_path(path).up for path in paths), default=0)]
        parts = [self._read(blocks, path) for path in paths]
        if name == "ts" and RECORD_TIME in paths and not self._reads_milliseconds:
            place = paths.index(RECORD_TIME)
            parts[place] = self._let(block, f"{self._bind(TimeReader.of_record)}({parts[place]})")
        if source.missing:
            among, missing = self._bind(values.among), self._bind(values.spellings(source.missing))
            parts = [self._let(block, f"None if {among}({part}, {missing}) else {part}") for part in parts]
        if source.join:
            value = f"{self._bind(values.join)}({self._bind(source.separator)}, {', '.join(parts)})"
        else:
            firsts = "".join(f"{part} if {_present(part)} else " for part in parts[:-1])
            value = firsts + (parts[-1] if parts else "None")
        if source.remove:
            value = f"{self._bind(values.remover(source.remove))}({value})"
        if source.rename:
            value = f"{self._bind(values.renamer(source.rename))}({value})"
        if source.scale is not None:
            value = f"{self._bind(values.scaler(source.scale, source.whole_only))}({value})"
        if source.value is not None:
            value = self._let(block, value)
            value = f"{self._bind(source.value)} if {value} is None or {value} == '' else {value}"
        if source.offset:
            value = f"{self._bind(partial(self._times.shifted, source.offset_us(), source.dates_only))}({value})"
        return value if value.isidentifier() else self._let(block, value)

    def _read(self, blocks: list[_Block], path: str, below: int = 0) -> str:
        if path == INDEX:
            return blocks[-1].index if len(blocks) < 3 else f"f'{{{blocks[1].index}}}.{{{blocks[2].index}}}'"
        if path in BUILT_IN:
            return self._let(
                blocks[0],
                f"{self._bind(values.key_text)}(key)" if path == RECORD_KEY else "time if time >= 0 else None",
            )
        up, steps = parse_path(path)
        return self._walk(blocks[-1 - up + below], steps)[1]

    def _walk(self, block: _Block, steps: tuple[Step, ...]) -> tuple[Node, str]:
        node, variable = block.node, block.variable
        for step in steps:
            if isinstance(step, str):
                value = f"{self._let(block, self._object(node, variable))}.{node.attribute(step)}"
            else:
                elements = self._let(block, self._list(node, variable))
                if isinstance(step, Search):
                    attribute, wanted = node.inside().attribute(step.key), self._bind(values.spellings([step.value]))
                    value = f"{self._bind(values.search)}({elements}, '{attribute}', {wanted})"
                else:
                    value = f"{elements}[{step:d}] if len({elements}) > {max(step, ~step):d} else None"
            node, variable = node.reach([step]), self._let(block, value)
        return node, variable

    def _object(self, node: Node, variable: str) -> str:
        struct = self._bind(node.struct)
        other = f"{struct}() if {variable} is None else {self._bind(node)}.opened({variable}, {struct})"
        return f"{variable} if type({variable}) is {struct} else {other}"

    def _list(self, node: Node, variable: str) -> str:
        return f"{variable} if type({variable}) is list else {self._bind(node)}.opened({variable}, list)"

    def _let(self, block: _Block, expression: str) -> str:
        if expression not in block.known:
            block.known[expression] = f"value{next(self._numbers)}"
            block.lines.append(f"{block.known[expression]} = {expression}")
        return block.known[expression]

    def _bind(self, value: Any) -> str:
        name = self._bound.setdefault(id(value), f"bound{len(self._bound)}")
        self._names[name] = value
        return name


def _present(variable: str) -> str:
    """Neither null nor empty text. The truth test only spares most values the slower comparison."""
    return f"({variable} is not None and ({variable} or {variable} != ''))"


def _several(apply: Apply, messages: Any, time: int, key: bytes | None) -> Any:
    if type(messages) is not list:
        return Problem("malformed", f"a message must be a JSON object, not {_shown(messages)}")
    if len(messages) > MAX_EVENTS_PER_RECORD:
        raise too_many_events()
    found: list[Outcome] = []
    for message in messages:
        if type(message) is list:
            outcome: Any = Problem("malformed", "a message must be a JSON object, not an array inside an array")
        else:
            outcome = apply(message, time, key)
        found += outcome if type(outcome) is list else [outcome]
        if len(found) > MAX_EVENTS_PER_RECORD:
            raise too_many_events()
    return found or "empty"


def _no_rule(paths: tuple[str, ...], arrays: tuple[str, ...], *found: Any) -> Problem:
    tested = list(zip(paths, found, strict=True))
    seen = [f"`{path}` is {_shown(value)}" for path, value in tested if value is not None]
    if absent := [f"`{path}`" for path, value in tested if value is None]:
        seen.append(f"it has no {', '.join(absent[:12])}")
    seen += [f"no rule applies to an array at `{array}`" for array in arrays]
    return Problem("unmatched", f"no rule of the mapping takes or skips this message: {'; '.join(seen)}")


def _shown(value: Any) -> str:
    if isinstance(value, SCALAR):
        return f"{value[:40] if isinstance(value, str) else value!r:.44}"
    return "an array" if isinstance(value, list) else "an object"
