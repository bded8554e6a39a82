"""Places that keep a task's checkpoint."""

from typing import Protocol

from state.checkpoint import Changes, Checkpoint


class Store(Protocol):
    def claim(self) -> None:
        """Become the only writer. An earlier owner's saves now fail."""

    def load(self) -> Checkpoint | None:
        """The latest checkpoint, or None if the store is known to have none."""

    def save(self, changes: Changes) -> None:
        """Replace the checkpoint in one step, or leave it as it was."""
