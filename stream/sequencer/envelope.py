"""The messages of the sequenced topic. Each packs many records, so the extra hop costs little for each."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, repeat
from typing import NamedTuple

import msgspec

from state.checkpoint import seal, unseal
from stream.records import Origin, Records, Share

_MAX_BYTES = 400_000
_OVERHEAD_BYTES = 300


class Entry(NamedTuple):
    kind: int
    key: bytes | None
    time_ms: int
    value: bytes
    origin: Origin
    share: Share | None = None


class _Envelope(msgspec.Struct, array_like=True):
    backlog: bool
    kinds: bytes
    keys: Sequence[bytes | None]
    times_ms: Sequence[int]
    values: Sequence[bytes]
    origins: Sequence[Origin]
    shares: Sequence[Share | None]


_decode = msgspec.msgpack.Decoder(_Envelope).decode


def pack(entries: Sequence[Entry], backlog: bool) -> Iterator[bytes]:
    """The pieces of an input record stay together or, if too large, are cut the same way whatever came before."""
    sizes = (
        len(value) + len(key or b"") + _OVERHEAD_BYTES + (3 * len(share.indexes) if share else 0)
        for _, key, _, value, _, share in entries
    )
    ends, start = list(accumulate(sizes, initial=0)), 0
    while start < len(entries):
        stop = whole = max(start + 1, bisect_right(ends, ends[start] + _MAX_BYTES) - 1)
        while start < whole < len(entries) and entries[whole - 1].origin[:3] == entries[whole].origin[:3]:
            whole -= 1
        stop = whole if whole > start else stop
        kinds, *columns = zip(*entries[start:stop], strict=True)
        yield seal(msgspec.msgpack.encode(_Envelope(backlog, bytes(kinds), *columns)))
        start = stop


def unpack(messages: Records) -> Records:
    """The records inside. Each takes its message's offset, so no batch or commit can split a message."""
    envelopes = [_decode(unseal(value, f"a message of {messages.source}")) for value in messages.values]
    placed = list(zip(messages.offsets, envelopes, strict=True))
    return Records(
        messages.source,
        messages.partition,
        list(chain(*(repeat(offset, len(envelope.kinds)) for offset, envelope in placed))),
        list(chain(*(envelope.keys for envelope in envelopes))),
        list(chain(*(envelope.times_ms for envelope in envelopes))),
        list(chain(*(envelope.values for envelope in envelopes))),
        b"".join(envelope.kinds for envelope in envelopes),
        list(chain(*(envelope.origins for envelope in envelopes))),
        max((offset + 1 for offset, envelope in placed if envelope.backlog), default=0),
        list(chain(*(envelope.shares for envelope in envelopes))),
    )
