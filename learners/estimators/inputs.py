"""Checks on what a caller passes in. All run before anything is learned, so a refused call teaches nothing."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from learners.limits import LARGEST
from state.arrays import AnyArray, Floats, Ints

_NO_TIMES = "a half-life in time needs the time of each event: pass `ts_us`"
_LATEST_US = 1 << 62


def number(value: Any, name: str) -> float:
    try:
        if -LARGEST < value < LARGEST:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"`{name}` must be a finite number of size below {LARGEST:g}, not {value!r:.60}")


def weight(value: Any) -> float:
    checked = number(value, "w")
    if checked < 0:
        raise ValueError(f"`w` must not be negative, but is {value}")
    return checked


def time(value: Any, needed: bool) -> int:
    if value is None and not needed:
        return 0
    if isinstance(value, int) and abs(value) < _LATEST_US:
        return value
    return int(times(None if value is None else [value], 1, needed)[0])


def floats(values: ArrayLike, name: str) -> AnyArray:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must be an array of numbers: {error}") from None


def one_each(array: AnyArray, name: str, count: int | None) -> AnyArray:
    if array.ndim != 1 or count not in (None, len(array)):
        wanted = "n" if count is None else count
        raise ValueError(f"`{name}` must have shape ({wanted},), one value for each event, not {array.shape}")
    return array


def numbers(values: ArrayLike, name: str, count: int | None = None) -> Floats:
    array = one_each(floats(values, name), name, count)
    for position in np.flatnonzero(~(np.abs(array) < LARGEST))[:1]:
        number(array[position].item(), f"{name}[{position}]")
    return array


def weights(values: ArrayLike | None, count: int) -> Floats:
    array = np.ones(count) if values is None else numbers(values, "weights", count)
    if (array < 0).any():
        raise ValueError(f"`weights[{np.argmax(array < 0)}]` must not be negative")
    return array


def times(values: ArrayLike | None, count: int, needed: bool) -> Ints:
    if values is None:
        if needed:
            raise ValueError(_NO_TIMES)
        return np.zeros(count, np.int64)
    array = one_each(np.asarray(values), "ts_us", count)
    if array.dtype.kind == "M":
        array = array.astype("datetime64[us]").astype(np.int64)
    if count and (array.dtype.kind not in "iu" or not -_LATEST_US < array.min() <= array.max() < _LATEST_US):
        raise ValueError("`ts_us` must be whole microseconds or numpy datetimes, with none missing")
    return array.astype(np.int64)
