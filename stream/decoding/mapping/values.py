"""What a compiled mapping does to single values. One that doesn't fit passes unchanged, to be rejected by its field."""

import re
from collections.abc import Callable, Iterable
from decimal import Context, Decimal
from typing import Any

from stream.decoding.ids import MAX_KEY_CHARACTERS
from stream.decoding.mapping.rules import Scalar

_NUMBER = re.compile(r"[-+]?\d{1,40}(\.\d{0,40})?([eE][-+]?\d{1,2})?", re.ASCII)
_EXACT = Context(prec=120)
_MAX_ZEROS = 18


def spellings(values: Iterable[Scalar]) -> frozenset[Any]:
    """Each value as JSON or a table may write it, so that comparing takes no conversion."""
    found: set[Any] = set()
    for value in values:
        found |= {value, str(value)}
        if isinstance(value, bool):
            found |= {str(value).lower(), str(value).upper()}
        elif not isinstance(value, str):
            whole, _, fraction = f"{Decimal(str(value)):f}".partition(".")
            found |= {f"{whole}.{fraction.rstrip('0')}{'0' * zeros}".rstrip(".") for zeros in range(_MAX_ZEROS + 1)}
        elif re.fullmatch(r"0|-?[1-9][0-9]{0,19}", value):
            found.add(int(value))
    return frozenset(found)


def among(value: Any, wanted: frozenset[Any]) -> bool:
    """For a list, whether any element is."""
    elements = value if type(value) is list else (value,)
    return any(isinstance(element, Scalar) and element in wanted for element in elements)


def search(elements: list[Any], attribute: str, wanted: frozenset[Any]) -> Any:
    return next((element for element in elements if among(getattr(element, attribute, None), wanted)), None)


def join(separator: str, *parts: Any) -> Any:
    """None without the first part. A part that is too long is cut to a length that is still too long."""
    if parts[0] is None:
        return None
    if not all(part is None or isinstance(part, Scalar) for part in parts):
        return list(parts)
    return separator.join(["" if part is None else str(part)[: MAX_KEY_CHARACTERS + 1] for part in parts])


def key_text(key: bytes | None) -> str | None:
    try:
        return key.decode() if key else None
    except UnicodeDecodeError:
        return None


def remover(characters: str) -> Callable[[Any], Any]:
    table = dict.fromkeys(map(ord, characters))
    return lambda value: value.translate(table) if type(value) is str else value


def renamer(names: dict[str, Scalar]) -> Callable[[Any], Any]:
    table = {spelling: new for old, new in names.items() for spelling in spellings([old])}
    return lambda value: table.get(value, value) if isinstance(value, Scalar) else value


def scaler(scale: float, whole_only: bool) -> Callable[[Any], Any]:
    factor = Decimal(str(scale))

    def scaled(value: Any) -> Any:
        match = _NUMBER.fullmatch(str(value).strip()) if isinstance(value, Scalar) else None
        if not match:
            return value if type(value) is not str or not any(map(str.isdigit, value[:200])) else [value]
        if whole_only and match[1]:
            return value
        return f"{_EXACT.normalize(_EXACT.multiply(Decimal(match[0]), factor)):f}"

    return scaled
