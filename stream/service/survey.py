"""A look at a worker's topics every few seconds. It takes several round trips, so it is made off the loop."""

from concurrent.futures import Future
from typing import NamedTuple

from stream.kafka.client import Bounds, BrokerError, TopicInfo
from stream.service.loop import SURVEY_S, Surroundings


class Survey(NamedTuple):
    topic: TopicInfo | None
    bounds: list[Bounds]
    control_bounds: list[Bounds]


class Surveyor:
    def __init__(self, around: Surroundings, control_topic: str) -> None:
        self._client, self._background, self._control_topic = around.connect(), around.background(), control_topic
        self._looking: Future[Survey] | None = None
        self._started_at = 0.0

    def news(self, topic: str, now: float) -> Survey | None:
        """Each survey once, when it is complete."""
        if self._looking is None and now - self._started_at >= SURVEY_S:
            self._started_at, self._looking = now, self._background.submit(self._look, topic)
        if self._looking is None or not self._looking.done():
            return None
        looked, self._looking = self._looking, None
        return looked.result()

    def forget(self) -> None:
        """What was seen before a restore says nothing about the restored task."""
        self._looking = None

    def close(self) -> None:
        self._background.submit(self._client.close)

    def _look(self, topic: str) -> Survey:
        client = self._client
        try:
            bounds = client.bounds(topic)  # First, so that if the topic proves unchanged, these are its bounds.
            return Survey(client.describe(topic), bounds, client.bounds(self._control_topic))
        except BrokerError:
            client.close()
            raise
