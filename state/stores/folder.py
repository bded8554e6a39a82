"""A checkpoint in a folder: one file for the manifest and one for each chunk."""

import os
from pathlib import Path

from filelock import FileLock, Timeout

from state.checkpoint import Changes, Checkpoint, Manifest
from state.errors import CheckpointError, StoreConflictError


class FolderStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._manifest = folder / "manifest"
        self._lock = FileLock(folder / "lock", timeout=0)

    def claim(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise StoreConflictError(f"another process is using the state in {self.folder}") from None

    def release(self) -> None:
        self._lock.release(force=True)

    def load(self) -> Checkpoint | None:
        if not self._manifest.exists():
            if any(self.folder.glob("*.chunk")):
                raise CheckpointError(f"{self.folder} has chunks of state but no manifest: restore it, or empty it")
            return None
        manifest = Manifest.decode(self._manifest.read_bytes())
        paths = [self._path(entry.name) for entry in manifest.chunks]
        if missing := [path for path in paths if not path.exists()]:
            raise CheckpointError(f"the state is incomplete: {missing[0]} is missing")
        return Checkpoint(manifest, map(Path.read_bytes, paths))

    def save(self, changes: Changes) -> None:
        for name, sealed in changes.encoded():
            _write_durably(self._path(name), sealed)
        draft = self._manifest.with_suffix(".draft")
        _write_durably(draft, changes.manifest.encode())
        draft.replace(self._manifest)
        for path in set(self.folder.glob("*.chunk")) - {self._path(entry.name) for entry in changes.manifest.chunks}:
            path.unlink()

    def _path(self, name: str) -> Path:
        return self.folder / f"{Path(name).name}.chunk"


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
