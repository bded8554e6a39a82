"""Calls a learner's kernel without numba's inspection of every argument, which takes ten times as long as an event."""

from collections.abc import Callable
from functools import partial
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

    def bind(self, ops: Ops, x: Floats2, *own: Any) -> Callable[[], None]:
        """The call, inspected now on no operations, to be made whenever its arrays have been filled."""
        self(Ops._make(array[:0] for array in ops), x[:0], *own)
        return partial(self._unchecked, ops, x, *own)


class OneKernel:
    """A learner that is a single kernel of `ops`, `x`, its `_arguments`, and the zeros that it writes answers over."""

    outputs: int
    _run: Shortcut

    def _arguments(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def run(self, ops: Ops, x: Floats2) -> Floats2:
        out = np.zeros((len(x), self.outputs))
        self._run(ops, x, *self._arguments(), out)
        return out

    def bind(self, ops: Ops, x: Floats2, out: Floats2) -> Callable[[], None]:
        """`run` with no Python in between. It holds until the table grows."""
        return self._run.bind(ops, x, *self._arguments(), out)
