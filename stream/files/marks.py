"""Clock records as lines of a file, so that the order that the service saw can be replayed."""

import re
from dataclasses import replace

from stream.records import Kind, Records

AS_LEARNED = b'{"driftline":"as_learned"}\n'
"""A first line that keeps a file from being sorted."""
_MARK = b'{"driftline":"clock",'
_CLOCK_LINE = re.compile(re.escape(_MARK) + rb'"ts_us":-?[1-9]\d{0,17},"final":false}')
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


def as_lines(records: Records) -> bytes:
    kinds_and_values = zip(records.kinds, records.values, strict=True)
    lines = (_MARK + value[1:] if kind == Kind.CLOCK else value for kind, value in kinds_and_values)
    return b"".join(line.translate(_ON_ONE_LINE) + b"\n" for line in lines)


def with_clocks(records: Records) -> Records:
    if _MARK not in b"".join(records.values):
        return records
    return replace(records, kinds=bytes(Kind.CLOCK if _CLOCK_LINE.fullmatch(v) else Kind.EVENT for v in records.values))
