"""Calls a learner's kernel without numba's inspection of every argument, which takes ten times as long as an event."""

from collections.abc import Callable
from typing import Any

import numpy as np

from learners.jit import Kernel
from learners.ops import Ops
from state.arrays import Floats2

_FLOAT = np.dtype(np.float64)


class Shortcut:
    """For a kernel that takes `ops`, `x`, and then arguments of the learner's own, whose types never change.

    The inspection is skipped only for the very `Ops` object that last passed it, as when events come one by one.
    """

    def __init__(self, kernel: Kernel[..., None]) -> None:
        self._kernel = kernel
        self._inspected: Ops | None = None
        self._unchecked: Callable[..., None] = kernel

    def __call__(self, ops: Ops, x: Floats2, *own: Any) -> None:
        if ops is self._inspected and x.dtype is _FLOAT and x.ndim == 2 and x.flags.carray:
            self._unchecked(ops, x, *own)
            return
        self._kernel(ops, x, *own)
        if self._inspected is None:
            dispatcher: Any = self._kernel.compiled
            self._unchecked = dispatcher.get_overload(dispatcher.signatures[0])
        self._inspected = ops
