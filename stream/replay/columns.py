"""Blocks of messages as data frames, with the columns that their JSON would have."""

import io
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import polars

from stream.blocks import Block, Coded, Column, Numbered, Same, Shares

_PLAIN = {str: polars.String, int: polars.Int64, float: polars.Float64, bool: polars.Boolean}


def polars_frame(block: Block) -> polars.DataFrame:
    named = zip(block.shape.__struct_encode_fields__, block.columns, strict=True)
    return polars.DataFrame({name: _series(column, block.size) for name, column in named})


def frame_of_blocks(blocks: Sequence[Block]) -> Any:
    return polars.concat(map(polars_frame, blocks), how="vertical_relaxed")


def frame_of_rows(rows: list[dict[str, Any]]) -> Any:
    return (
        polars.from_dicts(rows, infer_schema_length=None, strict=False).fill_nan(None) if rows else polars.DataFrame()
    )


def _series(column: Column, size: int) -> polars.Series:
    match column:
        case Same(value):
            return _of_values([value]).new_from_index(0, size)
        case Coded(codes, values):
            return _of_values(values).gather(codes)
        case Numbered(prefixes, serials):
            return _series(prefixes, size) + polars.Series(serials).cast(polars.String)
        case Shares():
            return _of_shares(column, size)
        case list():
            return _of_values(column)
    if column.dtype.kind == "f" and not (finite := np.isfinite(column)).all():
        return polars.Series(np.where(finite, column, np.nan), nan_to_null=True)
    return polars.Series(column)


def _of_values(values: Sequence[Any]) -> polars.Series:
    kinds = set(map(type, values)) - {type(None)}
    with suppress(TypeError, OverflowError, polars.exceptions.PolarsError):
        if len(kinds) <= 1 and kinds <= _PLAIN.keys():
            return polars.Series(values, dtype=_PLAIN[kinds.pop()] if kinds else polars.Null)
        lines = msgspec.json.Encoder().encode_lines([{"value": value} for value in values])
        return polars.read_ndjson(io.BytesIO(lines), infer_schema_length=None).to_series()
    # Only text holds a number past 64 bits, or both `true` and 2.
    texts = [one if one is None or isinstance(one, str) else msgspec.json.encode(one).decode() for one in values]
    return polars.Series(texts, dtype=polars.String)


def _of_shares(column: Shares, size: int) -> polars.Series:
    """A field for each title that any message has, null where one lacks it."""
    lists, width = column.titles.values, column.numbers.shape[1]
    places: dict[str, Any] = {}
    for code, titles in enumerate(lists):
        for place, title in enumerate(titles):
            if title not in places:
                places[title] = np.full(len(lists), width)
            places[title][code] = place
    fields, starts = {}, np.arange(size) * width
    for title, by_code in places.items():
        wanted = by_code[column.titles.codes]
        if (known := wanted < column.counts).any():
            fields[title] = _series(np.where(known, column.numbers.take(starts + wanted, mode="clip"), np.nan), size)
    return polars.DataFrame(fields).to_struct() if fields else _series(Same({}), size)
