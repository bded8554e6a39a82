"""Paths such as `levels[0].bid_px`, `params[key=page].value` and `^symbol`."""

import re
from typing import NamedTuple

RECORD_TIME, RECORD_KEY, INDEX = BUILT_IN = "$time", "$key", "$index"
_MAX_STEPS = 16
_STEP = re.compile(
    r'(?:^|(?<=.)\.)(?:"(?P<quoted>[^"]+)"|(?P<name>[^.\["]+))'
    r"|\[(?:(?P<position>-?\d{1,6})|(?P<key>[^=\]]+)=(?P<value>[^\]]*))\]"
)


class Search(NamedTuple):
    """The first element of a list whose `key` holds `value`."""

    key: str
    value: str


Step = str | int | Search


class Path(NamedTuple):
    up: int
    """How many levels of `each` to climb first."""
    steps: tuple[Step, ...]


def parse_path(text: str) -> Path:
    rest = text.lstrip("^")
    up, end = len(text) - len(rest), 0
    if rest == ".":
        return Path(up, ())
    steps: list[Step] = []
    while match := _STEP.match(rest, end):
        if match["key"]:
            steps.append(Search(match["key"], match["value"]))
        else:
            steps.append(match["quoted"] or match["name"] or int(match["position"]))
        end = match.end()
    if end < len(rest) or not 0 < len(steps) <= _MAX_STEPS:
        raise ValueError(f"{text!r:.80} is not a path like `data.price`, `levels[0].bid` or `params[key=page].value`")
    return Path(up, tuple(steps))
