"""A config replayed over a polars or pandas data frame."""

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from state.errors import UsageError
from stream.config import load_config, parse_config
from stream.files import STANDARD_INPUT
from stream.files.layout import Expected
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

    from stream.replay.columns import frame_of_blocks, frame_of_rows

    if isinstance(frame, polars.DataFrame | polars.LazyFrame):
        frame, lines = frame.lazy().collect(), polars_lines
        of_blocks, of_rows = frame_of_blocks, frame_of_rows
    elif (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
        from stream.replay.pandas_frames import as_polars, pandas_frame, pandas_lines

        frame = as_polars(frame.reset_index([name for name in frame.index.names if name and name not in frame.columns]))
        lines = polars_lines if isinstance(frame, polars.DataFrame) else pandas_lines
        of_blocks, of_rows = pandas_frame, pandas.DataFrame
    else:
        raise UsageError(f"expected a polars or pandas data frame, not {type(frame).__name__}.")
    chosen = (parse_config(config) if isinstance(config, dict) else load_config(config)).pipeline(pipeline)
    batches: list[Outputs] = []
    replay = Replay(Task(chosen.definition), batches.append)
    settings = chosen.definition.settings().input
    nameless = Expected(STANDARD_INPUT, settings, chosen.definition.fields())
    layout = table_layout(list(map(str, frame.columns)), nameless, "the frame")
    read = partial(frame_records, frame, layout, _SOURCE, 0, lines=lines)
    sample = None if settings.order == "file" else partial(read, sample=True)
    source = Source(_SOURCE, partial(read, sample=False), sample)
    replay.run(in_time_order([source], replay.task.pipeline.route, always=settings.order == "time"))
    replay.tally.require_mostly_accepted()

    def table(stream: str) -> Any:
        if stream == "predictions" and (blocks := [block for outputs in batches for block in outputs.blocks]):
            return of_blocks(blocks)
        return of_rows(msgspec.to_builtins([message for outputs in batches for message in getattr(outputs, stream)]))

    return Replayed(table("predictions"), table("drift"), table("rejected"), replay.summary())
