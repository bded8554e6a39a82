"""Log lines on standard error, with repeats held back and secrets blanked."""

import json
import logging
import time
from datetime import UTC, datetime

from stream.security import without_secrets

_REPEAT_AFTER_S = 30
_MOST_LINES = 500  # In that time, however they differ.


class _WithoutRepeats(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()
        self._since = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        if time.monotonic() - self._since > _REPEAT_AFTER_S:
            self._seen, self._since = set(), time.monotonic()
        message = record.getMessage()
        if is_new := message not in self._seen and len(self._seen) < _MOST_LINES:
            self._seen.add(message)
        return is_new


class _WithoutSecrets(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


class _AsJson(_WithoutSecrets):
    def format(self, record: logging.LogRecord) -> str:
        time_utc = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        return json.dumps(
            {
                "time": time_utc,
                "level": record.levelname.lower(),
                "pid": record.process,
                "message": super().format(record),
            }
        )


def start_logging(style: str = "plain") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_AsJson() if style == "json" else _WithoutSecrets("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_WithoutRepeats())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("driftline").setLevel(logging.INFO)
    # The client logs each retry as an error. What it can't overcome reaches us as an exception.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
