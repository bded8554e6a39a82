"""A replay's outputs, as files in a folder."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from state.errors import UsageError
from stream.records import Outputs

encode_lines = msgspec.json.Encoder().encode_lines
_STREAMS = {"predictions.jsonl": "predictions", "drift.jsonl": "drift", "rejected.jsonl": "rejected"}
_SUMMARY = "summary.json"


class OutputFolder(ExitStack):
    """With `staged`, earlier results stay until `keep`: once a state has moved on, they can't be made again."""

    def __init__(self, folder: Path, inputs: Iterable[Path], staged: bool) -> None:
        super().__init__()
        self._paths = {folder / name: folder / (name + ".partial" * staged) for name in (*_STREAMS, _SUMMARY)}
        for source in inputs:
            if source.exists() and any(path.exists() and path.samefile(source) for path in self._paths):
                raise UsageError(f"{source} is an input, and --out would overwrite it: pick another folder.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._files = {path.name: self.enter_context(draft.open("wb")) for path, draft in self._paths.items()}
        except OSError as error:
            self.close()
            raise UsageError(f"can't write to {error.filename}: {error.strerror}") from None

    def publish(self, outputs: Outputs) -> None:
        for name, stream in _STREAMS.items():
            self._files[name].write(encode_lines(getattr(outputs, stream)))
            self._files[name].flush()

    def write_summary(self, summary: dict[str, Any]) -> None:
        self._files[_SUMMARY].write(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
        self._files[_SUMMARY].flush()

    def keep(self) -> None:
        """Put the results on disk for good, under their own names."""
        for path, draft in self._paths.items():
            os.fsync(self._files[path.name].fileno())
            draft.replace(path)
