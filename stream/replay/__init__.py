"""A pipeline over files or a data frame, through the same task as the live service."""

from stream.replay.frames import Replayed, replay_frame

__all__ = ["Replayed", "replay_frame"]
