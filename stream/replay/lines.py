"""Predictions as JSON Lines, written on another core while the run goes on."""

import io
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import IO

import msgspec
import numpy as np

from stream.blocks import Block, Coded, Column, Numbered, Same, Shares
from stream.records import Outputs

encode_lines = msgspec.json.Encoder().encode_lines
_WAITING = 4
_BEFORE_POLARS = 100_000  # Fewer don't repay its import.
_FEW = 1000
_EXPONENT_FROM = 1e16


class LineWriter(ExitStack):
    """Many go to a file in the background, and a later call raises any error. Others are written at once."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        self._file, self._given = file, 0
        self._may_stall = not file.seekable()  # Ctrl-C can't reach a thread that waits for a pipe's reader.
        self._thread = self.enter_context(ThreadPoolExecutor(1))
        self._waiting: deque[Future[None]] = deque()

    def add(self, outputs: Outputs) -> None:
        self._given += outputs.prediction_count
        if self._may_stall or self._given < _BEFORE_POLARS or outputs.prediction_count < _FEW or not outputs.blocks:
            self.finish()
            self._write([encode_lines(outputs.predictions)])
            return
        self._waiting.append(self._thread.submit(self._write, map(_encoded, outputs.blocks)))
        while self._waiting and (len(self._waiting) > _WAITING or self._waiting[0].done()):
            self._waiting.popleft().result()

    def finish(self) -> None:
        while self._waiting:
            self._waiting.popleft().result()

    def _write(self, parts: Iterable[bytes]) -> None:
        for lines in parts:
            unwritten = memoryview(lines)
            while unwritten:  # Under `python -u` a write can be partial.
                unwritten = unwritten[self._file.write(unwritten) :]
        self._file.flush()


def _encoded(block: Block) -> bytes:
    """Polars is no quicker than msgspec, but it lets go of the interpreter."""
    from stream.replay.columns import polars_frame

    if block.size < _FEW or not all(map(_written_alike, block.columns)):
        return encode_lines(block.messages())
    polars_frame(block).write_ndjson(lines := io.BytesIO())
    return lines.getvalue()


def _written_alike(column: Column) -> bool:
    """Whether polars gives the same bytes as msgspec. It has one type to a column, and writes 1e+16 for 1e16."""
    if isinstance(column, np.ndarray):
        return column.dtype.kind != "f" or not (np.abs(column) >= _EXPONENT_FROM).any()
    if isinstance(column, Numbered | Shares):
        return isinstance(column, Numbered)
    values = [column.value] if isinstance(column, Same) else column.values if isinstance(column, Coded) else column
    kinds = set(map(type, values))
    if kinds == {int}:
        return bool(min(values) >= -(2**63) and max(values) < 2**63)
    return kinds <= {str, type(None)} or kinds == {bool}
