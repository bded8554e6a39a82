"""Parquet files and data frames, as records."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from state.errors import UsageError
from stream.files.layout import Expected, Group, Layout
from stream.files.lines import numbered_records
from stream.files.order import KeepOrder, sample_places
from stream.files.unpack import OnRead
from stream.records import Records

PARQUET_MARK = b"PAR1"
BATCH_EVENTS = 16_384
_READ_CELLS = 3_000_000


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
            starts = range(0, count, step)
            if sample and not expected.settings.mapped:
                if layout.time is None:
                    raise KeepOrder
                times = scan.select(polars.nth(layout.names.index(layout.time)))
                if count >= 2 * BATCH_EVENTS and _ascends(times, count):
                    step = min(step, BATCH_EVENTS)
                    starts = range(0, count - step + 1, count - step)  # Its two ends say all.
            reader = stack.enter_context(ThreadPoolExecutor(1))
            reads = (reader.submit(scan.slice(start, step).collect) for start in starts)
            coming = next(reads, None)
            for start in starts:
                assert coming
                part, coming = coming.result(), next(reads, None)  # The next part is read while this one is used.
                yield from frame_records(part, layout, name, start + 1, sample, polars_lines)
                if on_read:
                    on_read(path.stat().st_size * len(part) // count)
        except (polars.exceptions.PolarsError, polars.exceptions.PanicException) as error:
            raise UsageError(f"can't read {name} as Parquet: {error}") from None


def _ascends(times: Any, count: int) -> bool:
    """Whether a scan of one column holds numbers or times that never step back."""
    for start in range(0, count, _READ_CELLS):
        part = times.slice(start, _READ_CELLS + 1).collect().to_series()
        if not (part.dtype.is_integer() or part.dtype.is_temporal()) or part.has_nulls() or not part.is_sorted():
            return False
    return True


def frame_records(
    frame: Any, layout: Layout, name: str, first: int, sample: bool, lines: Callable[..., Sequence[bytes | None]]
) -> Iterator[Records]:
    """`lines` encodes some rows of the frame for one group. Among several, it has None for each that makes no event."""
    step = max(BATCH_EVENTS // len(layout.groups), 1)
    batches: list[Any] = [range(start, min(start + step, len(frame))) for start in range(0, len(frame), step)]
    if sample and (later := batches[first <= 1 :]):
        start = later[0].start
        batches = [*batches[: first <= 1], start + np.array(sample_places(len(frame) - start))]
    for rows in batches:
        whole = isinstance(rows, range)
        by_group: list[Any] = [
            lines(frame, slice(rows.start, rows.stop) if whole else rows, layout, group) for group in layout.groups
        ]
        if whole and len(by_group) == 1:
            yield Records.of(by_group[0], name, first + rows.start)
            continue
        values = list(chain.from_iterable(zip(*by_group, strict=True)))
        numbers = np.repeat(np.add(rows, first), len(layout.groups))
        if events := list(filter(None, values)):
            yield numbered_records(name, numbers[list(map(bool, values))].tolist(), events)


def polars_lines(frame: Any, rows: Any, layout: Layout, group: Group) -> Sequence[bytes | None]:
    import polars

    from stream.files.cells import FrameCells

    def plain(column: polars.Series, name: str) -> polars.Series:
        if isinstance(column.dtype, polars.Binary | polars.Categorical | polars.Enum):
            column = column.cast(polars.String, strict=False)
        elif isinstance(column.dtype, polars.Float32) and name in layout.numbers:
            column = column.cast(polars.Float64)
        return column.alias(name)

    columns = frame[rows].get_columns()
    part = polars.DataFrame([plain(columns[place], layout.names[place]) for place in group.places])
    blank = (
        part[:, 1:].fill_nan(None).select(polars.all_horizontal(polars.all().is_null())) if layout.groups[1:] else None
    )
    cells = FrameCells(part.with_columns(symbol=polars.lit(group.symbol)) if group.symbol else part)
    if blank is None:
        return cells
    return [None if empty else line for line, empty in zip(cells, blank.to_series(), strict=True)]


def _is_plain(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(PARQUET_MARK)) == PARQUET_MARK
