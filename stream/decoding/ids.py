"""Keys and event ids: their limits, and a hash that every process agrees on."""

from hashlib import blake2b
from typing import Annotated

import numpy as np
from msgspec import Meta

from state.arrays import Ints
from stream.decoding.events import Rule

MAX_KEY_CHARACTERS = 256
_Text = Annotated[str, Meta(min_length=1, max_length=MAX_KEY_CHARACTERS)]
Key = _Text | Annotated[int, Meta(ge=-(2**63))]
KEY_RULE = Rule(f"a whole number or 1 to {MAX_KEY_CHARACTERS} characters", "bad_key")
EventId = str | int | None
EventIds = list[EventId] | Ints

_NO_ID = -(2**63)
_SIGN = np.int64(_NO_ID)


def hash_ids(ids: EventIds) -> Ints:
    """0 for no id. A whole number and its text hash alike, and numbers of one sign keep their order."""
    if isinstance(ids, np.ndarray):
        return ids ^ _SIGN
    kinds = set(map(type, ids))
    if kinds <= {type(None)}:
        return np.zeros(len(ids), np.int64)
    whole = [_NO_ID if one is None else one for one in ids] if type(None) in kinds else ids
    if str not in kinds and max(whole) < 2**63:  # type: ignore[type-var, operator]
        numbers = np.fromiter(whole, np.int64, len(ids))
    else:
        numbers = np.fromiter(map(_as_number, ids), np.int64, len(ids))
    return numbers ^ _SIGN


def _as_number(event_id: EventId) -> int:
    if event_id is None:
        return _NO_ID
    text = str(event_id)
    if text.removeprefix("-").isdecimal() and str(number := int(text)) == text and _NO_ID <= number < 2**63:
        return number
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)
