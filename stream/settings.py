"""The settings that affect a pipeline's state, and which changes to them stored state can take."""

import difflib
import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from state.errors import CheckpointError, UsageError
from stream.decoding.events import Fields
from stream.pipelines import KINDS, pipeline_class

Section = TypeVar("Section")

_SHORT_PLUGIN = re.compile(r"river\.(\w+\.)+[A-Z]")
_configured_plugins: set[str] = set()
"""Those that a config read by this process names. Stored settings may run no other."""


class SettingsChangedError(UsageError):
    """The config asks for another model than the stored one."""


class Definition(msgspec.Struct, frozen=True):
    """A model: its kind, the settings that the user gave, and all of its settings with the defaults filled in."""

    kind: str
    given: dict[str, Any]
    resolved: dict[str, Any]

    @classmethod
    def of(cls, kind: str, given: dict[str, Any], where: str = "", neighbours: Iterable[str] = ()) -> "Definition":
        if kind not in KINDS:
            raise UsageError(f"{where}: there is no kind {kind!r}.{suggestion(kind, KINDS)} Kinds: {', '.join(KINDS)}.")
        settings = parse_section(given, pipeline_class(kind).Settings, where, neighbours)
        definition = cls(kind, _plain(given), _plain(settings))
        _configured_plugins.update(definition.plugins())
        return definition

    def plugins(self) -> set[str]:
        """Each model that imports and calls code by name, with its arguments. Finding them runs none."""
        return set(_plugins(_plain(self.settings())))

    def require_configured_plugins(self) -> None:
        if strangers := self.plugins() - _configured_plugins:
            raise CheckpointError(f"the stored settings name a plug-in that the config doesn't: {min(strangers):.300}")

    def require_signing_key(self) -> None:
        """For whoever will save this model, before it starts."""
        if self.plugins():
            from learners.models.plugin.signing import signing_key

            signing_key()

    def settings(self) -> Any:
        return parse_section(self.resolved, pipeline_class(self.kind).Settings, "the stored settings")

    def fields(self) -> Fields:
        return pipeline_class(self.kind).fields(self.settings())

    def fingerprint(self) -> str:
        return hashlib.sha256(msgspec.json.encode([self.kind, self.resolved], order="sorted")).hexdigest()[:16]

    def reading_as(self, wanted: "Definition") -> "Definition":
        """The same model behind another mapping, as when it goes from files of history to a live feed."""
        given = {name: value for name, value in self.given.items() if name != "input"}
        given |= {name: value for name, value in wanted.given.items() if name == "input"}
        return Definition(self.kind, given, self.resolved | {"input": wanted.resolved["input"]})

    def continued_as(self, wanted: "Definition") -> "Definition":
        """This stored model, if `wanted` asks for it. A setting that the user left alone keeps its stored value."""
        if wanted.kind != self.kind:
            raise SettingsChangedError(f"`kind` is {wanted.kind!r}, but the stored state is of kind {self.kind!r}")
        stored = wanted.resolved | self.resolved
        changes = [
            f"`{name}` is {_spell(value)}, but the stored state was learned with {_spell(stored[name])}"
            for name, value in wanted.resolved.items()
            if wanted.given.get(name) != self.given.get(name) and value != stored[name]
        ]
        if not changes and (different := self.plugins() ^ wanted.plugins()):
            changes.append(f"only one of the config and the stored state names the plug-in {min(different):.300}")
        if changes:
            raise SettingsChangedError("; ".join(changes))
        return self


def parse_section(given: Any, schema: type[Section], where: str, neighbours: Iterable[str] = ()) -> Section:
    """Check part of a config. `neighbours` are the keys of the same section that another schema reads."""
    try:
        return msgspec.convert(given, schema, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        where = (where + path.rstrip("`")).lstrip(".") or "the config"
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            known = {*_keys(msgspec.inspect.type_info(schema), nested=bool(path)), *neighbours} - {unknown[1]}
            problem = f"unknown setting {unknown[1]!r}.{suggestion(unknown[1], known)}"
        elif missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
            problem = f"`{missing[1]}` must be set."
        raise UsageError(f"{where}: {problem}") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, sorted(known), n=1, cutoff=0.4)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def _keys(schema: Any, nested: bool) -> Iterator[str]:
    for field in getattr(schema, "fields", ()):
        yield field.encode_name
        if nested:
            yield from _keys(field.type, nested)
    for inner in (*getattr(schema, "types", ()), *(getattr(schema, name, 0) for name in ("item_type", "value_type"))):
        if inner:
            yield from _keys(inner, nested)


def _plugins(value: Any) -> Iterator[str]:
    if (isinstance(value, str) and _SHORT_PLUGIN.match(value)) or (
        isinstance(value, dict) and value.get("kind") == "river"
    ):
        yield msgspec.json.encode(value, order="sorted").decode()
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _plugins(inner)


def _plain(value: Any) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(value), type=dict[str, Any])


def _spell(value: Any) -> str:
    return msgspec.json.encode(value).decode()
