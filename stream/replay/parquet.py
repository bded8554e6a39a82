"""Turns a file of JSON lines into Parquet, a part at a time."""

import io
from collections.abc import Iterator
from typing import IO, Any

import polars
from polars.io.plugins import register_io_source

_PART_BYTES = 4 << 20


def write_parquet(lines: IO[bytes], target: IO[bytes]) -> None:
    """The first pass finds the columns, since a field may be null or absent until the last line."""
    shapes = polars.DataFrame()
    for part in _parts(lines):
        found = polars.read_ndjson(part, infer_schema_length=None).clear()
        shapes = polars.concat([shapes, found], how="diagonal_relaxed")
    schema = {name: _storable(kind) for name, kind in shapes.schema.items()}

    def frames(*_pushed_down: Any) -> Iterator[polars.DataFrame]:
        return (polars.read_ndjson(part, schema=schema) for part in _parts(lines))

    table = register_io_source(frames, schema=schema) if schema else polars.LazyFrame()
    table.sink_parquet(target, row_group_size=50_000)
    target.flush()


def _parts(lines: IO[bytes]) -> Iterator[io.BytesIO]:
    lines.seek(0)
    while part := lines.read(_PART_BYTES) + lines.readline():
        yield io.BytesIO(part)


def _storable(kind: Any) -> Any:
    """Parquet has no struct without fields."""
    if isinstance(kind, polars.Struct):
        return polars.Struct({one.name: _storable(one.dtype) for one in kind.fields} or {"": polars.Null})
    return polars.List(_storable(kind.inner)) if isinstance(kind, polars.List) else kind
