"""One stream of a replay's outputs, as a Parquet file, in bounded memory."""

import io
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import chain, starmap
from pathlib import Path
from queue import Full, Queue
from typing import IO, Any

import polars
from polars.io.plugins import register_io_source

from state.errors import DriftlineError
from stream.blocks import Block
from stream.replay.columns import polars_frame

_PART_BYTES = 4 << 20
_GROUP_ROWS = 100_000
_WAITING_BLOCKS = 8


class BlockWriter(ExitStack):
    """Writes while the run goes on. A column that later needs a wider type starts a section, and those are joined."""

    def __init__(self, target: IO[bytes], folder: Path) -> None:
        super().__init__()
        self._target, self._folder = target, folder
        self._blocks: Queue[Block | None] = Queue(_WAITING_BLOCKS)
        self._written: Future[None] = self.enter_context(ThreadPoolExecutor(1)).submit(self._write)
        self.callback(self._offer, None)

    def add(self, block: Block) -> None:
        if not self._offer(block):
            self._written.result()

    def finish(self) -> None:
        self._offer(None)
        self._written.result()

    def _offer(self, block: Block | None) -> bool:
        """False if the writing has ended."""
        while not self._written.done():
            with suppress(Full):
                self._blocks.put(block, timeout=0.1)
                return True
        return False

    def _write(self) -> None:
        frames = map(polars_frame, iter(self._blocks.get, None))
        first = next(frames, polars.DataFrame())
        wider = _write_section(first, frames, self._target)
        if wider is None:
            return
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            sections = {shutil.copyfile(self._target.name, Path(scratch, "0")): first.schema}
            while wider is not None:
                shapes, path = wider.clear(), Path(scratch, str(len(sections)))
                sections[path] = shapes.schema
                with path.open("wb") as file:
                    wider = _write_section(wider, frames, file)
            self._target.seek(0)
            self._target.truncate()
            parts = chain.from_iterable(starmap(_read_section, sections.items()))
            _sink(lambda: (_widened(part, shapes) for part in parts), shapes.schema, self._target)


def _write_section(first: polars.DataFrame, rest: Iterator[polars.DataFrame], file: IO[bytes]) -> Any:
    """Gives the first frame that doesn't fit, if any, widened to fit all before it."""
    shapes, misfits = first.clear(), []

    def fitting() -> Iterator[polars.DataFrame]:
        for frame in chain([first], rest):
            if (frame := _widened(frame, shapes)).schema != shapes.schema:
                misfits.append(frame)
                return
            yield frame

    _sink(fitting, shapes.schema, file)
    return misfits[0] if misfits else None


def _read_section(path: Path, schema: Any) -> Iterator[polars.DataFrame]:
    scan = polars.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    for start in range(0, scan.select(polars.len()).collect().item(), _GROUP_ROWS):
        yield scan.slice(start, _GROUP_ROWS).collect().cast(schema, strict=False)


def _widened(frame: polars.DataFrame, shapes: polars.DataFrame) -> polars.DataFrame:
    return frame if frame.schema == shapes.schema else polars.concat([shapes, frame], how="diagonal_relaxed")


def write_parquet(lines: IO[bytes], target: IO[bytes]) -> None:
    """From JSON lines. The first pass finds the columns, since a field may be null or absent until the last line."""
    shapes = polars.DataFrame()
    for part in _parts(lines):
        found = polars.read_ndjson(part, infer_schema_length=None).clear()
        shapes = polars.concat([shapes, found], how="diagonal_relaxed")
    schema = {name: _storable(kind) for name, kind in shapes.schema.items()}
    _sink(lambda: (polars.read_ndjson(part, schema=schema) for part in _parts(lines)), schema, target)


def _sink(frames: Callable[[], Iterable[polars.DataFrame]], schema: Any, target: IO[bytes]) -> None:
    table = register_io_source(lambda *_pushed_down: iter(frames()), schema=schema) if schema else polars.LazyFrame()
    storable = {name: _storable(kind) for name, kind in schema.items()}
    try:
        table.cast(storable, strict=False).sink_parquet(target, compression="snappy", row_group_size=_GROUP_ROWS)
    except polars.exceptions.PolarsError as error:  # A full disk is one.
        raise DriftlineError(f"can't write {target.name}: {error}") from None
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
