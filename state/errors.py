"""The errors that every package shares."""


class DriftlineError(Exception):
    """An expected failure, whose message is written for the user."""

    exit_status = 1


class UsageError(DriftlineError, ValueError):
    """A wrong call, config or file."""

    exit_status = 2


class CheckpointError(DriftlineError):
    """Stored state is damaged, incomplete or from a newer release."""


class StoreUnavailableError(DriftlineError):
    """The store can't be reached or is full. This says nothing about what it holds."""


class StoreConflictError(DriftlineError):
    """Another owner wrote to the store, or it went back to older data."""
