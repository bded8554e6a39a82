"""What each stage served for a row, carried to the line that learns its label."""

from typing import Any

import numpy as np

from learners.jit import kernel
from state.arrays import AnyArray, Ints, Ints2


class Served:
    """Carries each stage's values from a prediction's line to its label's, in this batch or, as bytes, a later one."""

    def __init__(self, source: Ints, earlier: dict[int, bytes], at_once: bool = False) -> None:
        """`source` is the line that each line copies. `earlier` has the lines that were served in other batches.

        With `at_once`, each label came in its own row, and nothing will be kept.
        """
        self._source, self._earlier, self.at_once = source, list(earlier), at_once
        self._stored = (
            np.frombuffer(b"".join(earlier.values()), np.int64).reshape(len(earlier), -1) if earlier else None
        )
        self._stages: list[Ints2] = []

    def share(self, values: AnyArray) -> AnyArray:
        """In place, for numbers of 8 bytes. They must not change afterwards."""
        flat = values.view(np.int64).reshape(len(values), values.size // len(values))
        _copy_lines(self._source, flat)
        if self._stored is not None:
            start = sum(stage.shape[1] for stage in self._stages)
            flat[self._earlier] = self._stored[:, start : start + flat.shape[1]]
        if not self.at_once:
            self._stages.append(flat)
        return values

    def keep(self, lines: list[Any]) -> list[bytes]:
        return [line.tobytes() for line in np.hstack([stage[lines] for stage in self._stages])]


@kernel
def _copy_lines(source: Ints, values: Ints2) -> None:
    for line in range(len(source)):
        if source[line] != line:
            target, origin = values[line], values[source[line]]
            for column in range(len(target)):
                target[column] = origin[column]
