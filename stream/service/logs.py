"""Log lines on standard error, with repeats held back."""

import logging
import time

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


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_WithoutRepeats())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("driftline").setLevel(logging.INFO)
    # The client logs each retry as an error. What it can't overcome reaches us as an exception.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
