"""A replay's outputs, as files in a folder."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from state.errors import UsageError
from stream.records import Outputs
from stream.replay.lines import LineWriter, encode_lines

if TYPE_CHECKING:
    from stream.replay.parquet import BlockWriter

_STREAMS = ("predictions", "drift", "rejected")
_SUMMARY = "summary.json"


class OutputFolder(ExitStack):
    """With `staged`, earlier results stay until `keep`: once a state has moved on, they can't be made again."""

    def __init__(self, folder: Path, inputs: Iterable[Path], staged: bool, parquet: bool = False) -> None:
        super().__init__()
        self._folder = folder
        self._blocks: BlockWriter | None = None
        names = {stream: f"{stream}.{'parquet' if parquet else 'jsonl'}" for stream in _STREAMS}
        self._paths = {folder / name: folder / (name + ".partial" * staged) for name in (*names.values(), _SUMMARY)}
        for source in inputs:
            if source.exists() and any(path.exists() and path.samefile(source) for path in self._paths):
                raise UsageError(f"{source} is an input, and --out would overwrite it: pick another folder.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._files = {path.name: self.enter_context(draft.open("wb")) for path, draft in self._paths.items()}
            self._tables = {stream: self._files[name] for stream, name in names.items() if parquet}
            self._lines = {
                stream: self.enter_context(tempfile.TemporaryFile(dir=folder)) if parquet else self._files[name]  # noqa: SIM115
                for stream, name in names.items()
            }
        except OSError as error:
            self.close()
            raise UsageError(f"can't write to {error.filename}: {error.strerror}") from None
        self._predictions = self.enter_context(LineWriter(self._lines["predictions"]))

    def publish(self, outputs: Outputs) -> None:
        if self._tables and outputs.blocks:
            self._write_blocks(outputs)
        else:
            self._predictions.add(outputs)
        for stream, messages in (("drift", outputs.drift), ("rejected", outputs.rejected)):
            if messages:
                self._lines[stream].write(encode_lines(messages))
                self._lines[stream].flush()

    def _write_blocks(self, outputs: Outputs) -> None:
        if self._blocks is None:
            from stream.replay.parquet import BlockWriter

            self._blocks = self.enter_context(BlockWriter(self._tables["predictions"], self._folder))
        for block in outputs.blocks:
            self._blocks.add(block)

    def finish(self, summary: dict[str, Any]) -> None:
        self._predictions.finish()
        for stream, table in self._tables.items():
            from stream.replay.parquet import write_parquet

            if stream == "predictions" and self._blocks:
                self._blocks.finish()
            else:
                write_parquet(self._lines[stream], table)
        self._files[_SUMMARY].write(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
        self._files[_SUMMARY].flush()

    def keep(self) -> None:
        """Put the results on disk for good, under their own names."""
        for path, draft in self._paths.items():
            os.fsync(self._files[path.name].fileno())
            draft.replace(path)
