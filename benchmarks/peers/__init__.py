"""The jobs a user would write without driftline. Nothing here imports driftline."""

import gc


def tune_collector() -> None:
    """Keep the garbage collector from walking start-up objects, or running every few hundred events."""
    gc.freeze()
    gc.set_threshold(200_000)
