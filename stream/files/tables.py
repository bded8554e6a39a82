"""Parquet files and data frames, as JSON records."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from state.errors import UsageError
from stream.files.layout import Expected, Group, Layout
from stream.files.lines import numbered_records
from stream.files.order import sample_places
from stream.files.unpack import OnRead
from stream.records import Records

PARQUET_MARK = b"PAR1"
BATCH_EVENTS = 10_000
_READ_CELLS = 2_000_000


def table_layout(titles: list[str], expected: Expected, where: str) -> Layout:
    if layout := expected.layout(titles, where):
        return layout
    raise UsageError(f"{where} needs a header that {expected.mismatch()}, but its columns are {titles[:50]}.")


def parquet_records(chunks: Iterable[bytes], expected: Expected, on_read: OnRead, sample: bool) -> Iterator[Records]:
    """`chunks` are the file's, and are used only if it is compressed or a pipe. Rows count from 1."""
    import polars

    name, path = expected.name, Path(expected.name)
    with ExitStack() as stack:
        if not _is_plain(path):
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            copy.writelines(chunks)
            copy.flush()
            path, on_read = Path(copy.name), None
        try:
            scan = polars.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
            titles, count = scan.collect_schema().names(), scan.select(polars.len()).collect().item()
            layout, step = table_layout(titles, expected, name), max(_READ_CELLS // len(titles), 1)
            for start in range(0, count, step):
                part = scan.slice(start, step).collect()
                yield from frame_records(part, layout, name, start + 1, sample, polars_lines)
                if on_read:
                    on_read(path.stat().st_size * len(part) // count)
        except (polars.exceptions.PolarsError, polars.exceptions.PanicException) as error:
            raise UsageError(f"can't read {name} as Parquet: {error}") from None


def frame_records(
    frame: Any, layout: Layout, name: str, first: int, sample: bool, lines: Callable[..., list[bytes | None]]
) -> Iterator[Records]:
    """`lines` encodes some rows of the frame for one group, with None for each that makes no event."""
    step = max(BATCH_EVENTS // len(layout.groups), 1)
    batches = [np.arange(start, min(start + step, len(frame))) for start in range(0, len(frame), step)]
    if sample and (later := batches[first <= 1 :]):
        rest = np.concatenate(later)
        batches = [*batches[: first <= 1], rest[sample_places(len(rest))]]
    for rows in batches:
        by_row = chain.from_iterable(zip(*(lines(frame, rows, layout, group) for group in layout.groups), strict=True))
        values, numbers = list(by_row), np.repeat(rows + first, len(layout.groups))
        if events := list(filter(None, values)):
            yield numbered_records(name, numbers[list(map(bool, values))].tolist(), events)


def polars_lines(frame: Any, rows: Any, layout: Layout, group: Group) -> list[bytes | None]:
    import polars

    part = frame[:, group.places][rows].cast({polars.Binary: polars.String}, strict=False)
    part.columns = [layout.names[place] for place in group.places]
    blank = (
        part[:, 1:].fill_nan(None).select(polars.all_horizontal(polars.all().is_null())) if layout.groups[1:] else None
    )
    if group.symbol:
        part = part.with_columns(symbol=polars.lit(group.symbol))
    lines = part.write_ndjson().encode().splitlines()
    if blank is None:
        return list(lines)
    return [None if empty else line for line, empty in zip(lines, blank.to_series(), strict=True)]


def _is_plain(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(PARQUET_MARK)) == PARQUET_MARK
