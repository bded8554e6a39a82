"""State in folders: what `replay --state` keeps, and exports, which have such a folder for each partition."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from state.checkpoint import Checkpoint
from state.errors import UsageError
from state.stores.folder import FolderStore
from stream.task import Task

Result = TypeVar("Result")


def read_folder(folder: Path, read: Callable[[Checkpoint], Result]) -> dict[int, Result]:
    parts = {int(path.name.partition("-")[2]): path for path in folder.glob("partition-[0-9]*")} or {0: folder}
    checkpoints = {number: FolderStore(path).load() for number, path in sorted(parts.items())}
    if not all(checkpoints.values()):
        raise UsageError(f"{folder} holds no state: it should come from `replay --state` or `state export`.")
    return {number: read(checkpoint) for number, checkpoint in checkpoints.items() if checkpoint}


def write_folder(folder: Path, tasks: Mapping[int, Task]) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not empty: export to a new folder.")
    # Under another name until it is whole, so that an export cut short is never imported.
    draft = folder.with_name(folder.name + ".partial")
    for number, task in tasks.items():
        store = FolderStore(draft if task.stamp.partitions == 1 else draft / f"partition-{number}")
        store.claim()
        store.save(task.copy())
        store.release()
    draft.replace(folder)
