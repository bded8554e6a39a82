"""The parts of a message that a mapping reads, as msgspec types, so that decoding passes over the rest."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import msgspec

from stream.decoding.events import UNDECODABLE, RefusedError, check_limits, json_decoder
from stream.decoding.mapping.paths import Search, Step

SCALAR: Any = str | int | float | bool | None


class Node:
    """One place in a message. Any JSON may stand there. Add every path before asking for a type."""

    def __init__(self) -> None:
        self.members: dict[str, Node] = defaultdict(Node)
        self.element: Node | None = None

    def reach(self, steps: Iterable[Step]) -> "Node":
        node = self
        for step in steps:
            node = node.members[step] if isinstance(step, str) else node.inside()
            if isinstance(step, Search):
                node.reach([step.key])
        return node

    def inside(self) -> "Node":
        self.element = self.element or Node()
        return self.element

    def attribute(self, name: str) -> str:
        return f"member{list(self.members).index(name)}"

    @cached_property
    def struct(self) -> Any:
        fields = [
            (self.attribute(name), node.kind, msgspec.field(name=name, default=None))
            for name, node in self.members.items()
        ]
        return msgspec.defstruct("Object", fields, gc=False)

    @cached_property
    def kind(self) -> Any:
        element: Any = self.element.kind if self.element else Any
        if not self.members and element is Any:
            return Any
        return (self.struct if self.members else dict[str, Any]) | list[element] | SCALAR

    @cached_property
    def _decode(self) -> Callable[[bytes], Any]:
        return json_decoder(self.kind, strict=True)

    def opened(self, value: Any, wanted: type) -> Any:
        """The object or list that a text holds as JSON, as in a cell of a table. Otherwise an empty one."""
        if type(value) is str and value.startswith(("{", "[")):
            try:
                check_limits(text := value.encode())
                if type(inner := self._decode(text)) is wanted:
                    return inner
            except (*UNDECODABLE, RefusedError):
                pass
        return wanted()
