"""A stable sort of more records than fit in memory."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from state.arrays import Ints
from state.errors import UsageError

RUN_BYTES = 48 << 20
PAGE_BYTES = 1 << 18
_BYTES_BESIDE_VALUE = 100


class Keyed(NamedTuple):
    """An element for each record."""

    key: Ints
    source: Ints
    line: Ints
    value: Any
    """An array of bytes objects."""

    def take(self, places: Any) -> "Keyed":
        return Keyed._make(column[places] for column in self)

    def sizes(self) -> Ints:
        return np.fromiter(map(len, self.value), np.int64, len(self.value)) + _BYTES_BESIDE_VALUE

    def pages(self, page_bytes: int) -> Iterator["Keyed"]:
        starts = np.flatnonzero(np.diff(np.cumsum(self.sizes()) // page_bytes, prepend=-1)).tolist()
        return (self.take(slice(*span)) for span in zip(starts, [*starts[1:], None], strict=False))


def sort_by_key(batches: Iterable[Keyed]) -> Iterator[Keyed]:
    """Sorted runs wait in a temporary file that has no name, so nothing is left behind however the process ends."""
    try:
        with tempfile.TemporaryFile() as spill:
            runs: list[Iterator[Keyed]] = []
            held, size = list[Keyed](), 0
            for batch in batches:
                held.append(batch)
                size += int(batch.sizes().sum())
                if size >= RUN_BYTES:
                    runs.append(_read_run(spill, _write_run(spill, _sorted(held))))
                    held, size = [], 0
            if held:
                runs.append(_sorted(held).pages(PAGE_BYTES))
                held.clear()
            yield from _merged(runs)
    except OSError as error:
        raise UsageError(
            f"can't sort in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder with more room."
        ) from None


def _sorted(parts: list[Keyed]) -> Keyed:
    joined = Keyed._make(np.concatenate(columns) for columns in zip(*parts, strict=True))
    return joined.take(np.argsort(joined.key, kind="stable"))


def _write_run(spill: IO[bytes], run: Keyed) -> list[int]:
    positions = []
    for page in run.pages(PAGE_BYTES):
        positions.append(spill.tell())
        pickle.dump(page, spill)
    return positions


def _read_run(spill: IO[bytes], positions: list[int]) -> Iterator[Keyed]:
    for position in positions:
        spill.seek(position)
        yield pickle.load(spill)


def _merged(runs: list[Iterator[Keyed]]) -> Iterator[Keyed]:
    pages = {number: next(run) for number, run in enumerate(runs)}
    while pages:
        # Whatever is unread comes after the page that ends first. Among equal keys, earlier runs go first.
        bound, ended = min((page.key[-1], number) for number, page in pages.items())
        ready = []
        for number, page in pages.items():
            if cut := int(page.key.searchsorted(bound, "right" if number <= ended else "left")):
                ready.append(page.take(slice(cut)))
                pages[number] = page.take(slice(cut, None))
        yield _sorted(ready)
        if following := next(runs[ended], None):
            pages[ended] = following
        else:
            del pages[ended]
