"""A feature's values as the learners take them: numbers, and hashed tokens for categories and words."""

import math
import re
from contextlib import suppress
from itertools import islice
from typing import Any
from zlib import crc32

import numpy as np

from learners.supervised.encoding import MAX_WORDS
from state.arrays import Floats, Ints
from stream.blocks import Coded, Same, factorized
from stream.decoding.events import BLANKS

ABSENT = float("nan")
"""Stands for a field that an event lacks, and is told from null and other NaNs by identity."""
_TRUTHS = {"true": 1.0, "false": 0.0}
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")  # Chinese and Japanese have no spaces to split at.


def numbers_and_tokens(values: Any) -> tuple[Floats | float, Ints | None]:
    if isinstance(values, Same):
        return math.nan, None
    if isinstance(values, Coded):
        found, hashed = numbers_and_tokens(values.values)
        return np.take(found, values.codes), None if hashed is None else hashed[values.codes]
    if not isinstance(values, list):
        return values, None
    with suppress(ValueError, OverflowError):
        return np.fromiter(values, np.float64, len(values)), None
    places, distinct = factorized(values)
    numbers, tokens = zip(*map(_number_and_token, distinct), strict=True)
    return np.array(numbers)[places], np.array(tokens)[places]


def _number_and_token(value: Any) -> tuple[float, int]:
    with suppress(ValueError, TypeError, OverflowError):
        return float(value), 0
    text = str(value).strip()
    if text.lower() in BLANKS or text.lower() in _TRUTHS:
        return _TRUTHS.get(text.lower(), math.nan), 0
    return math.nan, _token(text)


def _token(text: str) -> int:
    return crc32(text.encode()) + 1


def word_tokens(texts: tuple[Any, ...]) -> list[int]:
    """The first distinct words of each text. Each field has an equal share of the places."""
    words: list[int] = []
    for field, text in enumerate(texts):
        if text is not None and text is not ABSENT:
            distinct = dict.fromkeys(_WORD.findall(str(text).casefold()))
            words += (_token(word) + (field << 33) for word in islice(distinct, max(1, MAX_WORDS // len(texts))))
    return words[:MAX_WORDS]
