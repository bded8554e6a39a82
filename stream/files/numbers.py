"""Numbers as spreadsheets write them, respelled as JSON writes them. Only text is moved, so no digit is lost."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from state.errors import UsageError
from stream.decoding.settings import InputSettings

ROUNDED = re.compile(r"^\d(?:[.,]\d{1,8})?[eE]\+(?:09|1\d)$", re.MULTILINE)
NUMERIC_TIME = re.compile(r"[\d.,' \u00a0\u202f]+")
_PLAIN = msgspec.json.Decoder(list[float])
_ENOUGH_VOTES = 100
_CURRENCY = "$€£¥₹ \u00a0\u202f"
_GROUPING = " '\u2019\u00a0\u202f"
_AS_ASCII = {0x2212: "-"} | {ord(letter) + 0xFEE0: letter for letter in "0123456789.,+-"}  # Full-width forms.
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-|-([$€£¥₹].+)")
_SPELLINGS = {
    mark: re.compile(
        rf"(?P<sign>[-+]?)(?=[{mark}]?\d)(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+"
        rf"|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}})(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


class NumberReader:
    """Reads one file, whose decimal mark is declared or is settled by the numbers that can be read only one way."""

    def __init__(self, settings: InputSettings, delimiter: str) -> None:
        self.mark = None if settings.decimal_mark == "auto" else str(settings.decimal_mark)
        self._point_is_usual = delimiter != ";"

    def respell(self, columns: Sequence[list[str]], where: Callable[[int], str]) -> None:
        """Change the cells in place. One that is no number stays as it is, for the decoder to judge."""
        unusual = [column for column in columns if not _plain(column)]
        if self.mark is None:
            self._settle_mark(columns, where)
        for column in columns if self.mark == "," else unusual:
            column[:] = [_respelled(cell, self.mark or ".") or cell for cell in column]

    def _settle_mark(self, columns: Sequence[list[str]], where: Callable[[int], str]) -> None:
        doubt = None
        votes: Counter[str] = Counter()
        marked = [column for column in columns if re.search("[.,]", "".join(column))]
        for row, cells in enumerate(zip(*marked, strict=True)):
            for cell in cells:
                with_point, with_comma = _respelled(cell, "."), _respelled(cell, ",")
                if bool(with_point) != bool(with_comma):
                    votes["." if with_point else ","] += 1
                elif with_point != with_comma and ("," in cell or not self._point_is_usual):
                    doubt = doubt or f"{where(row)}: {cell!r} could be {with_point} or {with_comma}"
            if votes.total() >= _ENOUGH_VOTES:
                break
        if votes:  # A majority, so that one stray cell can't change how the rest is read.
            self.mark = "." if votes["."] >= votes[","] else ","
        elif doubt:
            raise UsageError(f'{doubt}: set input.decimal_mark to "." or ",".')


def _plain(column: list[str]) -> bool:
    filled = list(filter(None, column))
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return len(_PLAIN.decode(f"[{','.join(filled)}]")) == len(filled)
    return False


def _respelled(cell: str, mark: str) -> str | None:
    text = cell.strip(_CURRENCY) if cell.isascii() else cell.strip(_CURRENCY).translate(_AS_ASCII)
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + negative[negative.lastindex or 0].strip(_CURRENCY)
    match = _SPELLINGS[mark].fullmatch(text)
    if not match:
        return None
    sign, whole, fraction, exponent = match.groups("")
    digits = "".join(filter(str.isdigit, whole)).lstrip("0") or "0"
    return f"{sign.strip('+')}{digits}{'.' * bool(fraction)}{fraction}{exponent}"
