"""Into and out of pandas. It is optional, so this is imported only once a caller has passed one of its frames."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pandas
import polars

from stream.blocks import Block, python_values
from stream.files.layout import Group, Layout


def as_polars(frame: Any) -> Any:
    """The pandas frame itself if it has a column of anything but plain numbers, times or text."""
    columns = {}
    for name, column in frame.items():
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            series = polars.Series(column.to_numpy(np.float64 if column.dtype.kind == "f" else None), nan_to_null=True)
        elif isinstance(column.dtype, pandas.DatetimeTZDtype):
            series = polars.Series(column.dt.tz_convert(None).to_numpy("M8[us]")).dt.replace_time_zone("UTC")
        elif isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
            series = polars.Series(column.to_numpy("M8[us]"))
        elif pandas.api.types.infer_dtype(column.to_numpy(object), skipna=True) == "string":
            series = polars.Series(column.to_numpy(object, na_value=None).tolist(), dtype=polars.String)
        else:
            return frame
        columns[str(name)] = series
    return polars.DataFrame(columns) if len(columns) == len(frame.columns) else frame


def pandas_lines(frame: Any, rows: Any, layout: Layout, group: Group) -> list[bytes | None]:
    encode = msgspec.json.Encoder(enc_hook=lambda value: value.item() if hasattr(value, "item") else str(value)).encode
    part, names = frame.iloc[rows, group.places], [layout.names[place] for place in group.places]
    symbol, several = {"symbol": group.symbol} if group.symbol else {}, len(layout.groups) > 1
    return [
        None
        if several and all(cell is None for cell in row[1:])
        else encode(dict(zip(names, row, strict=True)) | symbol)
        for row in part.astype(object).where(part.notna(), None).to_numpy().tolist()
    ]


def pandas_frame(blocks: Sequence[Block]) -> Any:
    def joined(place: int) -> Any:
        parts: list[Any] = [block.columns[place] for block in blocks]
        if all(isinstance(part, np.ndarray) for part in parts):
            return np.concatenate(parts)
        return list(chain.from_iterable(python_values(block.columns[place], block.size) for block in blocks))

    names = blocks[0].shape.__struct_encode_fields__
    return pandas.DataFrame({name: joined(place) for place, name in enumerate(names)})
