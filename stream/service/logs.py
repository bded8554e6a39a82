"""Log lines on standard error, with repeats held back and secrets blanked."""

import logging
import time

from stream.security import without_secrets

_REPEAT_AFTER_S = 30


class _WithoutRepeats(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()
        self._since = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        if time.monotonic() - self._since > _REPEAT_AFTER_S:
            self._seen, self._since = set(), time.monotonic()
        message = record.getMessage()
        is_new = message not in self._seen
        self._seen.add(message)
        return is_new


class _WithoutSecrets(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_WithoutSecrets("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_WithoutRepeats())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("driftline").setLevel(logging.INFO)
    # The client logs each retry as an error. What it can't overcome reaches us as an exception.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
