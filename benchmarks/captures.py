"""A websocket capture's messages, as a topic would hold them: `python -m benchmarks.captures IN OUT`."""

import gzip
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

_RECEIVED = re.compile(rb"(\d+(?:\.\d+)?):? (\{.*\S)\s*")


def messages(capture: Path) -> Iterator[bytes]:
    """Each gains its time of receipt as `received`. Lines about the connection, and what was sent, are dropped."""
    with gzip.open(capture) as lines:
        for line in lines:
            if match := _RECEIVED.fullmatch(line):
                message = msgspec.json.decode(match[2])
                message.get("data", message)["received"] = match[1].decode()
                yield msgspec.json.encode(message) + b"\n"


if __name__ == "__main__":
    with Path(sys.argv[2]).open("wb") as target:
        target.writelines(messages(Path(sys.argv[1])))
