"""Arrays that grow where they are, since copying a large one would stall the feed."""

import mmap
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_COPIED_BYTES = 256 << 10
_HUGE_PAGES_FROM_BYTES = 4 << 20
_MOST_RESERVED_BYTES = 16 << 30
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
_OVERCOMMIT, _NEVER_OVERCOMMIT = Path("/proc/sys/vm/overcommit_memory"), "2"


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
    with suppress(OSError):
        if not _addresses_are_rationed():
            return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return None


def _addresses_are_rationed() -> bool:
    """Then a reservation that succeeds takes what later allocations need, so columns grow by copying."""
    if sys.platform == "win32":
        return True
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if any(limit != resource.RLIM_INFINITY for limit in limits):
        return True
    return _OVERCOMMIT.exists() and _OVERCOMMIT.read_text().strip() == _NEVER_OVERCOMMIT
