"""Signed pickles. Loading a pickle runs code, so only a holder of the key may make one that we load."""

import hashlib
import hmac
import logging
import os
import pickle
from typing import Any

from state.errors import CheckpointError, UsageError

KEY_VARIABLE = "DRIFTLINE_PICKLE_KEY"
_SIGNATURE_BYTES = hashlib.sha256().digest_size
_PROTOCOL = 5

log = logging.getLogger("driftline")


def signing_key() -> bytes:
    if not (key := os.environ.get(KEY_VARIABLE)):
        raise UsageError(
            f"a River model's saved state is signed, so set the environment variable {KEY_VARIABLE} to a secret that "
            "is the same for every worker and every run. `openssl rand -hex 32` makes one."
        )
    return os.fsencode(key)


class Signer:
    """`context` is signed too, so that one model's pickle can't pass for another's."""

    def __init__(self, title: str, context: bytes) -> None:
        self._title, self._context = title, hashlib.sha256(context).digest()

    def _signature(self, pickled: bytes) -> bytes:
        return hmac.digest(signing_key(), self._context + pickled, "sha256")

    def dump(self, value: Any) -> bytes:
        try:
            pickled = pickle.dumps(value, _PROTOCOL)
        except Exception as error:
            # Raising would crash every checkpoint. This way the worker goes on, and only a restore stops.
            log.error("%s can't be pickled, so this checkpoint can't be restored: %.200r", self._title, error)
            pickled = b""
        return self._signature(pickled) + pickled

    def load(self, signed: bytes) -> Any:
        signature, pickled = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._signature(pickled)):
            raise CheckpointError(
                f"the stored {self._title} has a wrong signature, so it was not loaded: it was altered, or "
                f"{KEY_VARIABLE} is not the key that it was saved with"
            )
        if not pickled:
            raise CheckpointError(f"{self._title} could not be pickled when this state was saved")
        try:
            return pickle.loads(pickled)
        except Exception as error:
            raise CheckpointError(f"the stored {self._title} doesn't fit the installed code: {error!r:.200}") from None
