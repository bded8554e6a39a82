"""Flat rows of the user's own fields, and labels that come apart from them."""

import math
from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from learners.jit import kernel
from learners.supervised.encoding import MAX_WORDS
from learners.supervised.settings import SupervisedSettings
from state.arrays import Bools, Floats, Floats2, Ints, Ints2
from stream.blocks import Coded, Column, Same, factorized, python_values, taken
from stream.decoding.columns import ColumnReader
from stream.decoding.events import Fields, Rule
from stream.decoding.features import ABSENT, numbers_and_tokens, word_tokens
from stream.decoding.ids import KEY_RULE, MAX_KEY_CHARACTERS, Key
from stream.decoding.mapping.decoder import event_decoder
from stream.decoding.settings import InputSettings
from stream.decoding.times import TimeReader
from stream.records import Kind, Outputs, Records

ONLY_MODEL = "model"
"""The key of the model in a pipeline that has one."""
_LARGEST = 1e50
_LONGEST_CLASS = 4 * MAX_KEY_CHARACTERS
_NO_CLASS = (b"null", b'""')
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
    has_id: Bools
    weight: Floats
    numbers: Floats2
    tokens: Ints2
    labels: Floats | Coded
    """Numbers, or classes as JSON text."""
    keys: Coded
    ids: Column

    def where(self, keep: Bools) -> "Rows":
        return Rows._make(taken(part, keep.nonzero()[0]) for part in self)

    def listed(self, column: Column) -> list[Any]:
        return list(python_values(column, len(self.record)))


def row_fields(settings: SupervisedSettings) -> Fields:
    named = filter(None, ("ts", "id", settings.label, settings.key, settings.weight, *settings.features))
    numbers = [name for name in settings.columns if name not in (*settings.categories, settings.key)]
    numbers += filter(None, (settings.weight, None if settings.classes else settings.label))
    return Fields(tuple(dict.fromkeys(named)), settings.features, tuple(dict.fromkeys(numbers)))


class RowDecoder:
    def __init__(self, settings: SupervisedSettings, reading: InputSettings) -> None:
        self._settings, self._times = settings, TimeReader(reading)
        self._unfound = None if reading.mapped else ABSENT  # A mapping gives null for what it doesn't find.
        self._timed = settings.timed_out_by_clock or any(getattr(m, "timed", False) for m in settings.models or ())
        shared = np.array([name in (settings.key, settings.weight) for name in settings.columns], np.bool_)
        self._also_in_labels = shared & (shared.sum() < len(settings.features))
        feature = float | bool | str | None, Rule("a number, text, true or false", "bad_value"), ABSENT
        label = _CLASS if settings.classes else _NUMBER
        kinds: dict[Any, tuple[Any, Rule, Any]] = dict.fromkeys(settings.features, feature) | {
            "ts": (Any, Rule("a time", "bad_time"), None),
            "id": (Key | None, KEY_RULE, None),
            settings.label: (label, Rule("a class" if settings.classes else "a number below 1e50", "bad_value"), None),
        }
        kinds[settings.key] = Key | None, KEY_RULE, None
        kinds[settings.weight] = _WEIGHT, Rule("a weight from 0 to 1e12", "bad_value"), None
        kinds.pop(None, None)
        self._places = {name: place for place, name in enumerate(kinds)}
        slots = {name: f"field{place}" for name, place in self._places.items()}
        fields = [
            (slots[name], kind, msgspec.field(name=name, default=default)) for name, (kind, _, default) in kinds.items()
        ]
        rules = {slots[name]: rule for name, (_, rule, _) in kinds.items()}
        shape = msgspec.defstruct("Row", fields, gc=False)
        self._events = event_decoder(shape, rules, reading)
        self._columns = ColumnReader(shape, {"ts", "id", *row_fields(settings).numbers} - {*settings.text}, reading)

    def _read(self, records: Records, outputs: Outputs) -> tuple[Ints, Ints, Callable[[str], Any]]:
        """Each event's record and place in it, and a way to get any field's column."""
        if typed := self._columns.read(records):
            return np.arange(len(records)), np.zeros(len(records), np.int64), typed.__getitem__
        found = self._events.decode(records, outputs)
        cells = list(chain.from_iterable(map(msgspec.structs.astuple, found.structs)))
        return found.record, found.index, lambda name: cells[self._places[name] :: len(self._places)]

    def decode(self, records: Records, outputs: Outputs) -> Rows:
        settings, (record, index, column) = self._settings, self._read(records, outputs)
        count, fields = len(record), len(self._also_in_labels)
        problems: dict[int, tuple[str, str]] = {}

        def refuse(wrong: Bools, reason: str, detail: str) -> None:
            for event in wrong.nonzero()[0].tolist():
                problems.setdefault(event, (reason, detail))

        numbers = np.empty((count, fields))
        tokens = np.zeros((count, fields + MAX_WORDS * bool(settings.text)), np.int64)
        for place, name in enumerate(settings.columns):
            numbers[:, place], found_tokens = numbers_and_tokens(column(name))
            if found_tokens is not None:
                tokens[:, place] = found_tokens
        for event, texts in enumerate(zip(*[python_values(column(n), count) for n in settings.text], strict=True)):
            words = word_tokens(texts)
            tokens[event, fields : fields + len(words)] = words
        empty = np.empty(count, np.bool_)
        _drop_huge_and_find_empty(numbers, tokens, self._also_in_labels, empty)

        labels: Floats | Coded
        if settings.classes:
            labels = _coded(column(settings.label), count, msgspec.json.encode)
            labelled = np.array([label not in _NO_CLASS for label in labels.values], np.bool_)[labels.codes]
            if max(map(len, labels.values), default=0) > _LONGEST_CLASS:
                long = np.array([len(label) > _LONGEST_CLASS for label in labels.values])[labels.codes]
                refuse(long, "bad_value", f"`{settings.label}` is longer than {_LONGEST_CLASS:,} bytes")
        else:
            labels = _floats(column(settings.label), count)
            labelled = ~np.isnan(labels)
        ids = column("id")
        has_id = _given(ids, count)
        from_label_topic = np.frombuffer(records.kinds, np.uint8)[record] == Kind.LABEL.value
        answers = has_id & labelled
        is_row = ~(from_label_topic | (empty & answers))
        refuse(~(is_row | answers), "missing_field", f"a label event needs `id` and `{settings.label}`")
        if len(blank := (empty & is_row).nonzero()[0]):
            features = (python_values(taken(column(name), blank), len(blank)) for name in settings.features)
            for event, *values in zip(blank.tolist(), *features, strict=True):
                if all(value is ABSENT or value is self._unfound for value in values):
                    problems[event] = "missing_field", f"it has none of the features {list(settings.features)[:20]}"
        if settings.key:
            keys = column(settings.key)
            missing = ~_given(keys, count) & (is_row | settings.labels_carry_key)
            refuse(missing, "missing_field", f"`{settings.key}` is missing")

        times, ts_us = column("ts"), np.zeros(count, np.int64)
        dated = _given(times, count)
        if len(at := dated.nonzero()[0]):
            times = times if len(at) == count else taken(times, at)
            ts_us[at], bad_times = self._times.column(
                times if isinstance(times, np.ndarray) else list(python_values(times, len(at)))
            )
            problems |= {int(at[place]): ("bad_time", detail) for place, detail in bad_times.items()}
        if self._timed:
            refuse(~dated & is_row, "missing_field", "`ts` is missing, which a timeout or half-life in time needs")

        weight = _floats(column(settings.weight) if settings.weight else Same(None), count)
        keys = _coded(keys if settings.key else Same(ONLY_MODEL), count, str)
        rows = Rows(record, index, ts_us, is_row, labelled, has_id, weight, numbers, tokens, labels, keys, ids)
        for event, problem in problems.items():
            outputs.reject(records, int(record[event]), int(index[event]), *problem)
        return rows.where(~np.isin(np.arange(count), list(problems))) if problems else rows


@kernel
def _drop_huge_and_find_empty(numbers: Floats2, tokens: Ints2, ignored: Bools, empty: Bools) -> None:
    for event in range(len(empty)):
        filled = False
        for field in range(len(ignored)):
            usable = abs(numbers[event, field]) < _LARGEST
            if not usable:
                numbers[event, field] = math.nan
            filled |= (usable or tokens[event, field] != 0) and not ignored[field]
        empty[event] = not (filled or (tokens.shape[1] > len(ignored) and tokens[event, len(ignored)] != 0))


def _given(column: Any, count: int) -> Bools:
    """An array here is of whole numbers or times, so it has no gaps."""
    if isinstance(column, Coded):
        return _given(column.values, len(column.values))[column.codes]
    if not isinstance(column, list):
        return np.full(count, not isinstance(column, Same))
    absent = column.count(None)
    if absent in (0, count):
        return np.full(count, not absent)
    return np.array([value is not None for value in column])


def _floats(column: Any, count: int) -> Floats:
    if isinstance(column, Coded):
        return np.array(column.values, np.float64)[column.codes]
    return np.full(count, np.nan) if isinstance(column, Same) else np.array(column, np.float64)


def _coded(column: Any, count: int, spell: Callable[[Any], Any]) -> Coded:
    if isinstance(column, Same):
        return Coded(np.zeros(count, np.int64), [spell(column.value)])
    if isinstance(column, Coded):
        return Coded(column.codes, list(map(spell, column.values)))
    return Coded(*factorized(list(map(spell, column))))
