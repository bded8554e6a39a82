"""The jobs a user would write without driftline. Nothing here imports driftline.

Each `river_KIND` module has `answer`, from a message to its output, or `answers`, from a message to a list of them.
"""

import gc


def tune_collector() -> None:
    """Keep the garbage collector from walking start-up objects, or running every few hundred events."""
    gc.freeze()
    gc.set_threshold(200_000)
