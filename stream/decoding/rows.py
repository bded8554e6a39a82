"""Flat rows of the user's own fields, and labels that come apart from them."""

import math
import re
from contextlib import suppress
from itertools import compress, islice
from operator import attrgetter
from typing import Annotated, Any, NamedTuple
from zlib import crc32

import msgspec
import numpy as np
from msgspec import Meta

from learners.supervised.encoding import MAX_WORDS, Inputs
from learners.supervised.settings import SupervisedSettings
from state.arrays import Bools, Floats, Floats2, Ints, Ints2
from stream.decoding.events import BLANKS, Fields, Rule
from stream.decoding.ids import KEY_RULE, MAX_KEY_CHARACTERS, EventId, Key
from stream.decoding.mapping.decoder import event_decoder
from stream.decoding.settings import InputSettings
from stream.decoding.times import TimeReader
from stream.records import Kind, Outputs, Records

ONLY_MODEL = "model"
"""The key of the model in a pipeline that has one."""
_LARGEST = 1e50
_ABSENT = float("nan")
_TRUTHS = {"true": 1.0, "false": 0.0}
_NO_CLASS = (b"null", b'""')
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")  # Chinese and Japanese have no spaces to split at.
_CLASS = int | float | bool | str | list[Any] | dict[str, Any] | None
_NUMBER = Annotated[float, Meta(gt=-_LARGEST, lt=_LARGEST)] | None
_WEIGHT = Annotated[float, Meta(ge=0, le=1e12)] | None


class Rows(NamedTuple):
    """An element for each event."""

    record: Ints
    place: Ints
    ts_us: Ints
    """0 if it names no time."""
    is_row: Bools
    """Otherwise it is only a label."""
    labelled: Bools
    weight: Floats
    numbers: Floats2
    tokens: Ints2
    labels: list[Any]
    """A number, or a class as JSON text."""
    keys: list[str]
    ids: list[EventId]

    def where(self, keep: Bools) -> "Rows":
        return Rows._make(list(compress(part, keep)) if isinstance(part, list) else part[keep] for part in self)

    def inputs(self, events: Ints) -> Inputs:
        return Inputs(self.numbers.take(events, axis=0), self.tokens.take(events, axis=0))


def row_fields(settings: SupervisedSettings) -> Fields:
    named = filter(None, ("ts", "id", settings.label, settings.key, settings.weight, *settings.features))
    numbers = [name for name in settings.columns if name not in (*settings.categories, settings.key)]
    numbers += filter(None, (settings.weight, None if settings.classes else settings.label))
    return Fields(tuple(dict.fromkeys(named)), settings.features, tuple(dict.fromkeys(numbers)))


class RowDecoder:
    def __init__(self, settings: SupervisedSettings, reading: InputSettings) -> None:
        self._settings, self._times = settings, TimeReader(reading)
        self._unfound = None if reading.mapped else _ABSENT  # A mapping gives null for what it doesn't find.
        self._timed = settings.timed_out_by_clock or any(getattr(m, "timed", False) for m in settings.models or ())
        shared = [place for place, name in enumerate(settings.columns) if name in (settings.key, settings.weight)]
        self._also_in_labels = shared if len(shared) < len(settings.features) else []
        feature = float | bool | str | None, Rule("a number, text, true or false", "bad_value"), _ABSENT
        label = _CLASS if settings.classes else _NUMBER
        kinds: dict[Any, tuple[Any, Rule, Any]] = dict.fromkeys(settings.features, feature) | {
            "ts": (Any, Rule("a time", "bad_time"), None),
            "id": (Key | None, KEY_RULE, None),
            settings.label: (label, Rule("a class" if settings.classes else "a number below 1e50", "bad_value"), None),
        }
        kinds[settings.key] = Key | None, KEY_RULE, None
        kinds[settings.weight] = _WEIGHT, Rule("a weight from 0 to 1e12", "bad_value"), None
        kinds.pop(None, None)
        self._slots = {name: f"field{place}" for place, name in enumerate(kinds)}
        fields = [
            (self._slots[name], kind, msgspec.field(name=name, default=default))
            for name, (kind, _, default) in kinds.items()
        ]
        rules = {self._slots[name]: rule for name, (_, rule, _) in kinds.items()}
        self._events = event_decoder(msgspec.defstruct("Row", fields, gc=False), rules, reading)

    def decode(self, records: Records, outputs: Outputs) -> Rows:
        settings, found = self._settings, self._events.decode(records, outputs)
        count = len(found.structs)
        problems: dict[int, tuple[str, str]] = {}

        def column(name: str | None) -> list[Any]:
            return list(map(attrgetter(self._slots[name]), found.structs)) if name else [None] * count

        def refuse(wrong: Bools, reason: str, detail: str) -> None:
            for event in wrong.nonzero()[0].tolist():
                problems.setdefault(event, (reason, detail))

        numbers = np.empty((count, len(settings.columns)))
        tokens = np.zeros((count, len(settings.columns) + MAX_WORDS * bool(settings.text)), np.int64)
        for place, name in enumerate(settings.columns):
            numbers[:, place], tokens[:, place] = _numbers_and_tokens(column(name))
        numbers[~(np.abs(numbers) < _LARGEST)] = np.nan
        for event, texts in enumerate(zip(*map(column, settings.text), strict=True)):
            words = _words(texts)
            tokens[event, len(settings.columns) : len(settings.columns) + len(words)] = words

        labels, ids, keys = column(settings.label), column("id"), column(settings.key)
        if settings.classes:
            labels = list(map(msgspec.json.encode, labels))
            labelled = ~np.fromiter(map(_NO_CLASS.__contains__, labels), np.bool_, count)
            long = np.fromiter(map(len, labels), np.int64, count) > 4 * MAX_KEY_CHARACTERS
            refuse(long, "bad_value", f"`{settings.label}` is longer than {4 * MAX_KEY_CHARACTERS:,} bytes")
        else:
            labelled = _given(labels)
        filled = tokens != 0
        filled[:, : len(settings.columns)] |= ~np.isnan(numbers)
        filled[:, self._also_in_labels] = False
        has_id, empty = _given(ids), ~filled.any(axis=1)
        from_label_topic = np.frombuffer(records.kinds, np.uint8)[found.record] == Kind.LABEL
        is_row = ~(from_label_topic | (empty & has_id & labelled))
        refuse(~is_row & ~(has_id & labelled), "missing_field", f"a label event needs `id` and `{settings.label}`")
        for event in (empty & is_row).nonzero()[0].tolist():
            values = [getattr(found.structs[event], self._slots[name]) for name in settings.features]
            if all(value is _ABSENT or value is self._unfound for value in values):
                problems[event] = "missing_field", f"it has none of the features {list(settings.features)[:20]}"
        if settings.key:
            refuse(
                ~_given(keys) & (is_row | settings.labels_carry_key), "missing_field", f"`{settings.key}` is missing"
            )

        times, ts_us = column("ts"), np.zeros(count, np.int64)
        dated = _given(times)
        ts_us[dated], bad_times = self._times.column(list(compress(times, dated)))
        for place, detail in bad_times.items():
            problems[int(dated.nonzero()[0][place])] = "bad_time", detail
        if self._timed:
            refuse(~dated & is_row, "missing_field", "`ts` is missing, which a timeout or half-life in time needs")

        weight = np.array(column(settings.weight), np.float64) if settings.weight else np.full(count, np.nan)
        keys = list(map(str, keys)) if settings.key else [ONLY_MODEL] * count
        rows = Rows(found.record, found.index, ts_us, is_row, labelled, weight, numbers, tokens, labels, keys, ids)
        for event, problem in problems.items():
            outputs.reject(records, int(found.record[event]), int(found.index[event]), *problem)
        return rows.where(~np.isin(np.arange(count), list(problems))) if problems else rows


def _given(values: list[Any]) -> Bools:
    absent = values.count(None)
    if absent in (0, len(values)):
        return np.full(len(values), not absent)
    return np.array([value is not None for value in values])


def _numbers_and_tokens(values: list[Any]) -> tuple[Floats, Ints | int]:
    with suppress(ValueError, OverflowError):
        return np.array(values, np.float64), 0
    distinct = {value: place for place, value in enumerate(dict.fromkeys(values))}
    numbers, tokens = zip(*map(_number_and_token, distinct), strict=True)
    places = np.fromiter(map(distinct.__getitem__, values), np.int64, len(values))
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


def _words(texts: tuple[Any, ...]) -> list[int]:
    """The first distinct words of each text. Each field has an equal share of the places."""
    words: list[int] = []
    for field, text in enumerate(texts):
        if text is not None and text is not _ABSENT:
            distinct = dict.fromkeys(_WORD.findall(str(text).casefold()))
            words += (_token(word) + (field << 33) for word in islice(distinct, max(1, MAX_WORDS // len(texts))))
    return words[:MAX_WORDS]
