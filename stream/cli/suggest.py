"""What to put in `input` when a sample isn't understood: a preset that reads it, or a guess at a mapping."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from state.errors import UsageError
from stream.decoding.presets import PRESETS
from stream.records import Outputs, Records
from stream.settings import Definition
from stream.task import Task

_SYNONYMS = {
    "ts": "timestamp time datetime date eventtime createdat t",
    "symbol": "ticker sym instrument pair productid market s",
    "price": "adjclose close last lastprice px p",
    "bid": "bidprice bestbid bidpx",
    "ask": "askprice bestask askpx offer",
    "size": "quantity qty volume amount",
    "user": "userid customerid customer visitorid visitor uid",
    "item": "itemid productid product sku stockcode movieid articleid",
    "action": "event eventtype",
    "rating": "stars score",
}


def suggestion_for(
    definition: Definition, sample: Callable[[Definition], list[Records]], lines: Sequence[bytes]
) -> str:
    """`sample` reads the input as a definition would. `lines` are its first, as they are."""
    options: dict[str, dict[str, Any]] = {
        f'input.preset = "{name}"': {"preset": name} for name, kinds in PRESETS.items() if definition.kind in kinds
    }
    names = _names_in(lines)
    if guess := _guess(definition.fields().known, names):
        pairs = ", ".join(f"{field} = {msgspec.json.encode(name).decode()}" for field, name in guess.items())
        options[f"input.fields = {{ {pairs} }}"] = {"fields": guess}
    scores = {line: _understood(definition, settings, sample) for line, settings in options.items()}
    if scores and scores[best := max(scores, key=scores.__getitem__)] > 0:
        return f"This reads it; add it to the pipeline, and check again that the events are right: {best}"
    wanted = ", ".join(f'{field} = "..."' for field in definition.fields().required)
    return (
        f"No preset fits. Say where each field is, as in input.fields = {{ {wanted} }}. It has: {', '.join(names[:30])}"
    )


def _understood(definition: Definition, settings: dict[str, Any], sample: Callable[[Definition], list[Records]]) -> int:
    outputs, events = Outputs(), 0
    with suppress(UsageError):
        trial = Definition.of(definition.kind, definition.given | {"input": settings})
        understand = Task(trial).pipeline.understand
        events = sum(len(understand(records, outputs)) for records in sample(trial))
    return events - len(outputs.rejected)


def _names_in(lines: Sequence[bytes]) -> list[str]:
    """The paths in the first JSON messages, or else the titles in the first line."""
    paths: dict[str, None] = {}
    for line in lines[:20]:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            paths |= dict.fromkeys(_paths(msgspec.json.decode(line), ""))
    if paths or not lines:
        return list(paths)
    header = lines[0][:10_000].decode(errors="replace").replace("\r", " ").replace("\n", " ")
    return [title.strip() for title in next(csv.reader([header], delimiter=max(",;\t|", key=header.count)), [])]


def _paths(value: Any, prefix: str) -> Iterator[str]:
    if isinstance(value, list) and value and not prefix:
        value = value[0]
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _paths(inner, f"{prefix}{name}.")
    elif prefix:
        yield prefix[:-1]


def _guess(fields: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    by_letters = {re.sub(r"[\W_]", "", name.rpartition(".")[2]).casefold(): name for name in reversed(names)}
    guess = {}
    for field in fields:
        spellings = [field.replace("_", "").casefold(), *_SYNONYMS.get(field, "").split()]
        if field == "ts":
            spellings += [letters for letters in by_letters if letters.endswith(("time", "date", "timestamp"))]
        if (name := next((by_letters[one] for one in spellings if one in by_letters), field)) != field:
            guess[field] = name
    return guess
