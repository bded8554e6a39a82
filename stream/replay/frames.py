"""A config replayed over a polars or pandas data frame."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from state.errors import UsageError
from stream.config import load_config, parse_config
from stream.decoding.events import Fields
from stream.files.header import field_names
from stream.records import Outputs, Records
from stream.replay.run import Replay
from stream.task import Task

_BATCH_ROWS = 5000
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
    """Predict and learn from each row in order. `config` is a TOML file's path, or its content as a dict."""
    import polars

    pandas = sys.modules.get("pandas")
    from_pandas = pandas is not None and isinstance(frame, pandas.DataFrame)
    if not from_pandas and not isinstance(frame, polars.DataFrame | polars.LazyFrame):
        raise UsageError(f"expected a polars or pandas data frame, not {type(frame).__name__}.")
    chosen = (parse_config(config) if isinstance(config, dict) else load_config(config)).pipeline(pipeline)
    batches: list[Outputs] = []
    replay = Replay(Task(chosen.definition), batches.append)
    fields = chosen.definition.fields()
    replay.run(_pandas_records(frame, fields) if from_pandas else _polars_records(frame.lazy().collect(), fields))
    replay.tally.require_mostly_accepted()

    def table(stream: str) -> Any:
        rows = msgspec.to_builtins([message for outputs in batches for message in getattr(outputs, stream)])
        if pandas and from_pandas:
            return pandas.DataFrame(rows)
        return (
            polars.from_dicts(rows, infer_schema_length=None, strict=False).fill_nan(None)
            if rows
            else polars.DataFrame()
        )

    return Replayed(table("predictions"), table("drift"), table("rejected"), replay.summary())


def _polars_records(frame: Any, fields: Fields) -> Iterator[Records]:
    frame = frame.rename(dict(zip(frame.columns, field_names(frame.columns, fields, _SOURCE), strict=True)))
    for start in range(0, len(frame), _BATCH_ROWS):
        yield Records.of(frame.slice(start, _BATCH_ROWS).write_ndjson().encode().splitlines(), _SOURCE, start)


def _pandas_records(frame: Any, fields: Fields) -> Iterator[Records]:
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
    names = field_names(map(str, frame.columns), fields, _SOURCE)
    encode = msgspec.json.Encoder(enc_hook=lambda value: value.item() if hasattr(value, "item") else str(value)).encode
    for start in range(0, len(frame), _BATCH_ROWS):
        part = frame.iloc[start : start + _BATCH_ROWS]
        rows = part.astype(object).where(part.notna(), None).to_numpy().tolist()
        yield Records.of([encode(dict(zip(names, row, strict=True))) for row in rows], _SOURCE, start)
