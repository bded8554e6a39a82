"""Why a partition stops, and the way out of each stop."""

from state.errors import DriftlineError

_RESUME = "Stop the service and run `driftline state resume CONFIG`, which keeps the models"
_REMEDIES = {
    "offsets_lost": f"{_RESUME}; outputs since the last checkpoint may repeat. For a new model, use `state reset`.",
    "offsets_reset": f"{_RESUME} and goes on where they left off; outputs since the last checkpoint may repeat.",
    "input_lost": f"{_RESUME} and skips the records that are gone.",
    "input_changed": f"{_RESUME} and learns what the log holds now.",
    "topic_changed": f"{_RESUME} and reads the new topic from its start.",
    "partitions_changed": f"{_RESUME} and moves each key to its new partition.",
    "route_changed": f"{_RESUME} and switches the route.",
    "key_split": f"Set `merge = true` for the pipeline. {_RESUME} and loses nothing.",
    "control_lost": f"{_RESUME}. Keys erased since the last checkpoint must be erased again.",
    "state_unreadable": f"If it is newer, upgrade. If it is damaged: {_RESUME} from their snapshots.",
    "state_lost": "Stop the service and run `driftline state import CONFIG DIR` with an export, or "
    "`driftline state resume CONFIG`, which starts this partition's models afresh.",
    "settings_changed": "If only `input` changed, stop the service and run `driftline state resume CONFIG`. "
    "Otherwise change it back; or run the new settings under a new pipeline name beside this one, and "
    "switch once it has caught up; or run `driftline state reset CONFIG`, which loses what was learned.",
}


class PartitionStoppedError(DriftlineError):
    """Going on could lose or repeat events. `reason` is one of a fixed set of words, for metrics and the manual."""

    def __init__(self, reason: str, cause: str) -> None:
        super().__init__(cause)
        self.reason, self.remedy = reason, _REMEDIES[reason]

    def report(self, subject: str) -> str:
        return f"{subject} stopped ({self.reason}): {self}. {self.remedy}"
