"""A config replayed over a polars or pandas data frame."""

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from state.errors import UsageError
from stream.config import load_config, parse_config
from stream.files import STANDARD_INPUT
from stream.files.layout import Expected, Group, Layout
from stream.files.order import Source, in_time_order
from stream.files.tables import frame_records, polars_lines, table_layout
from stream.records import Outputs
from stream.replay.run import Replay
from stream.task import Task

_SOURCE = "frame"


@dataclass(frozen=True)
class Replayed:
    """Three frames from the same library as the input, and what `summary.json` would hold."""

    predictions: Any
    drift: Any
    rejected: Any
    """`offset` is the row's position in the input, from 0."""
    summary: dict[str, Any]


def replay_frame(config: Path | str | dict[str, Any], frame: Any, pipeline: str | None = None) -> Replayed:
    """Predict and learn from each row in time order. `config` is a TOML file's path, or its content as a dict."""
    import polars

    from stream.replay.columns import pandas_columns, polars_frame

    pandas = sys.modules.get("pandas")
    from_pandas = pandas is not None and isinstance(frame, pandas.DataFrame)
    if not from_pandas and not isinstance(frame, polars.DataFrame | polars.LazyFrame):
        raise UsageError(f"expected a polars or pandas data frame, not {type(frame).__name__}.")
    chosen = (parse_config(config) if isinstance(config, dict) else load_config(config)).pipeline(pipeline)
    batches: list[Outputs] = []
    replay = Replay(Task(chosen.definition), batches.append)
    if from_pandas:
        frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
        frame = _as_polars(frame, pandas)
    else:
        frame = frame.lazy().collect()
    settings = chosen.definition.settings().input
    nameless = Expected(STANDARD_INPUT, settings, chosen.definition.fields())
    layout = table_layout(list(map(str, frame.columns)), nameless, "the frame")
    lines = polars_lines if isinstance(frame, polars.DataFrame) else _pandas_lines
    read = partial(frame_records, frame, layout, _SOURCE, 0, lines=lines)
    sample = None if settings.order == "file" else partial(read, sample=True)
    source = Source(_SOURCE, partial(read, sample=False), sample)
    replay.run(in_time_order([source], replay.task.pipeline.route, always=settings.order == "time"))
    replay.tally.require_mostly_accepted()

    def table(stream: str) -> Any:
        if stream == "predictions" and (blocks := [block for outputs in batches for block in outputs.blocks]):
            if pandas and from_pandas:
                return pandas.DataFrame(pandas_columns(blocks))
            return polars.concat(map(polars_frame, blocks), how="vertical_relaxed")
        rows = msgspec.to_builtins([message for outputs in batches for message in getattr(outputs, stream)])
        if pandas and from_pandas:
            return pandas.DataFrame(rows)
        return (
            polars.from_dicts(rows, infer_schema_length=None, strict=False).fill_nan(None)
            if rows
            else polars.DataFrame()
        )

    return Replayed(table("predictions"), table("drift"), table("rejected"), replay.summary())


def _as_polars(frame: Any, pandas: Any) -> Any:
    """The pandas frame itself if it has a column of anything but plain numbers, times or text."""
    import polars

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


def _pandas_lines(frame: Any, rows: Any, layout: Layout, group: Group) -> list[bytes | None]:
    encode = msgspec.json.Encoder(enc_hook=lambda value: value.item() if hasattr(value, "item") else str(value)).encode
    part, names = frame.iloc[rows, group.places], [layout.names[place] for place in group.places]
    symbol, several = {"symbol": group.symbol} if group.symbol else {}, len(layout.groups) > 1
    return [
        None
        if several and all(cell is None for cell in row[1:])
        else encode(dict(zip(names, row, strict=True)) | symbol)
        for row in part.astype(object).where(part.notna(), None).to_numpy().tolist()
    ]
