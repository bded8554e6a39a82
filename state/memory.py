"""Arrays that grow where they are, since copying a large one would stall the feed."""

import mmap
import sys
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

_COPIED_BYTES = 256 << 10
_HUGE_PAGES_FROM_BYTES = 4 << 20
_MOST_RESERVED_BYTES = 16 << 30
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)


def grown(rows: NDArray[np.uint8], capacity: int, limit: int) -> NDArray[np.uint8]:
    """`rows`, followed by zeros up to `capacity` rows. `limit` is the most that will ever be asked for.

    Past a small size, it reserves addresses for all of them. The system backs a page with memory at its first use.
    """
    width = rows.shape[1]
    size, space = capacity * width, rows.base if isinstance(rows.base, mmap.mmap) else None
    if space is None or size > len(space):
        wanted = max(size, min(limit * width, max(_MOST_RESERVED_BYTES, 2 * size)))
        space = _reserve(wanted) if size > _COPIED_BYTES else None
        larger = np.ndarray((capacity, width), np.uint8, space) if space else np.zeros((capacity, width), np.uint8)
        larger[: len(rows)] = rows
    else:
        larger = np.ndarray((capacity, width), np.uint8, space)
    if space and size >= _HUGE_PAGES_FROM_BYTES:
        with suppress(AttributeError, OSError):  # Only Linux has them, and not always.
            space.madvise(mmap.MADV_HUGEPAGE)
    return larger


def _reserve(size: int) -> mmap.mmap | None:
    """None where addresses are rationed, or the system has no such call."""
    with suppress(AttributeError, OSError):
        return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return None
