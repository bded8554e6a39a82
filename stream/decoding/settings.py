"""How a pipeline's input is to be read."""

from datetime import UTC, datetime, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

import msgspec


class InputSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    time_unit: Literal["auto", "s", "ms", "us", "ns"] = "auto"
    """The unit of numeric times. With "auto", each number's size tells."""
    time_zone: str = "UTC"
    """The zone of written times that name none."""
    time_format: str | None = None
    """A `strptime` pattern, for written times that are not ISO 8601."""
    decimal_mark: Literal["auto", ".", ","] = "auto"
    """For numbers in CSV files."""

    def __post_init__(self) -> None:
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

    def zone(self) -> tzinfo:
        return UTC if self.time_zone == "UTC" else ZoneInfo(self.time_zone)
