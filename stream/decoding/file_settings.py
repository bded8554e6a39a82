"""How a pipeline's files are laid out."""

from typing import Literal

import msgspec


class FileSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    columns: tuple[str, ...] = ()
    """The titles of a table's columns, used when the file has no header."""
    delimiter: str | None = None
    """What separates cells. Without it, the file tells."""
    wide: bool | None = None
    """Whether a table has one column of prices for each symbol. Without it, only an unmistakable one is read so."""
    symbol: str | None = None
    """The symbol of a table that has no column for it. Without it, the ticker row or else the file's name tells."""
    order: Literal["auto", "time", "file"] = "auto"
    """With "time" files are always sorted, with "file" never, with "auto" unless few rows are out of place."""

    def __post_init__(self) -> None:
        if self.delimiter is not None and (not self.delimiter or set(self.delimiter) & set('"\r\n')):
            raise ValueError("`delimiter` can't be empty, or hold a quote or a line break")
        if self.symbol is not None and not self.symbol.strip():
            raise ValueError("`symbol` can't be empty")
