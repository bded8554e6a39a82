"""Deciding what time it is on a quiet feed."""

_LIVE_WITHIN_S = 60
_GRACE_S = 1.0
_LONGEST_PAUSE_S = 60


class FeedClock:
    """Event time runs on with the wall clock only after live events. History that pauses has not moved on."""

    def __init__(self) -> None:
        self._event_us: int | None = None
        self._seen_at = self._told_at = 0.0

    def saw(self, event_us: int, now: float, wall_s: float) -> None:
        self._event_us = event_us if abs(event_us / 1e6 - wall_s) < _LIVE_WITHIN_S else None
        self._seen_at = now

    def due(self, now: float) -> int | None:
        """The time to log, if any: each second at first, and more seldom as the silence grows."""
        silence = now - self._seen_at
        if self._event_us is None or now - self._told_at < min(max(1.0, silence / 10), _LONGEST_PAUSE_S):
            return None
        self._told_at = now
        return self._event_us + int(1e6 * (silence - _GRACE_S))
