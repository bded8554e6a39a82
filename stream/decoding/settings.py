"""How a pipeline's input is to be read."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import msgspec
from msgspec import structs

from state.errors import UsageError
from stream.decoding.events import Fields
from stream.decoding.file_settings import FileSettings
from stream.decoding.mapping.rules import MappingRule, Sources, columns_of
from stream.decoding.presets import read_preset


class _Default(str):
    """Tells a setting that was left alone from one that was set to the same text, to override a preset."""


_AUTO: Any = _Default("auto")
_UTC = _Default("UTC")


class InputSettings(FileSettings, frozen=True, kw_only=True, forbid_unknown_fields=True):
    preset: str | None = None
    spelled_out: bool = False
    """The preset's settings have been copied into these, and it is never read again."""
    envelope: str | None = None
    """The member that holds the message, or an array of them, where there is one."""
    rules: Annotated[tuple[MappingRule, ...], msgspec.Meta(max_length=100)] = ()
    """Ahead of the preset's."""
    fields: Sources = {}  # noqa: RUF012 (msgspec copies it)
    """These replace those of every rule. Without rules, the fields that are left out keep their own names."""
    time_unit: Literal["auto", "s", "ms", "us", "ns"] = _AUTO
    """The unit of numeric times. With "auto", each number's size tells."""
    time_zone: str = _UTC
    """The zone of written times that name none."""
    time_format: str | None = None
    """A `strptime` pattern, for written times that are not ISO 8601."""
    decimal_mark: Literal["auto", ".", ","] = "auto"
    """For numbers in CSV files."""

    def __post_init__(self) -> None:
        if self.preset is not None and not self.spelled_out:
            self._spell_out(read_preset(self.preset))
        super().__post_init__()
        for name in ("time_unit", "time_zone"):
            structs.force_setattr(self, name, str(getattr(self, name)))
        if self.fields:
            for rule in self.rules or [MappingRule(fields=self.fields)]:
                if rule.fields:
                    MappingRule(each=rule.each, fields=self.fields)
        try:
            self.zone()
        except (KeyError, ValueError, OSError):
            raise ValueError(f'there is no time zone {self.time_zone!r}: use a name like "America/New_York"') from None
        if self.time_format is not None:
            try:
                datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(self.time_format), self.time_format)
            except Exception as error:  # A repeated directive raises re.error.
                raise ValueError(f"`time_format` is not a strptime pattern: {error}") from None
            if not any(directive in self.time_format for directive in ("%Y", "%y", "%G")):
                raise ValueError('`time_format` needs a year, as in "%d/%m/%Y %H:%M:%S"')

    def _spell_out(self, given: dict[str, Any]) -> None:
        preset = msgspec.convert(given, InputSettings)
        for field in structs.fields(self):
            if field.name == "rules":
                structs.force_setattr(self, "rules", (*self.rules, *preset.rules))
            elif field.name in given and getattr(self, field.name) is field.default:
                structs.force_setattr(self, field.name, getattr(preset, field.name))
        structs.force_setattr(self, "spelled_out", True)

    @property
    def mapped(self) -> bool:
        return bool(self.rules or self.fields or self.envelope)

    def rules_for(self, names: Sequence[str]) -> list[MappingRule]:
        """The whole mapping, for events with these fields."""
        own = [*self.fields, *(name for rule in self.rules if not self.preset for name in rule.fields)]
        if unknown := [name for name in own if name not in names]:
            raise UsageError(f"input: this pipeline has no field {unknown[0]!r}. Its fields: {', '.join(names)}.")
        rules = []
        for rule in self.rules or [MappingRule(fields={name: f'"{name}"' for name in names})]:
            fields = {name: source for name, source in (rule.fields | self.fields).items() if name in names}
            if not (rule.skip or fields):
                raise UsageError(f"input: the preset {self.preset!r} has none of the fields {', '.join(names)}.")
            rules.append(rule if rule.skip else structs.replace(rule, fields=fields))
        return rules

    def source_columns(self, fields: Fields) -> list[Fields]:
        """For each rule that makes events, the column titles that it reads, needs and takes as numbers."""
        if not self.mapped:
            return [fields]
        return columns_of(self.rules_for(fields.known), fields, self.fields.keys() if not self.rules else None)

    def zone(self) -> tzinfo:
        return UTC if self.time_zone == "UTC" else ZoneInfo(self.time_zone)
