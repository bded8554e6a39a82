"""Sets up Python's collector and the C allocator for work that makes and drops a batch of objects at a time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_LARGEST_REUSED_BYTES = 30 << 20


@contextmanager
def batch_allocation() -> Iterator[None]:
    # glibc keeps freed blocks up to the largest that it has seen freed. Otherwise each batch faults its pages in anew.
    np.empty(_LARGEST_REUSED_BYTES, np.uint8)
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 50, 100)  # A batch dies by reference count, so looking for cycles in it is wasted work.
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
