"""What precedes a worker's joining its group: waiting for the input, agreeing on a route, and making the topics."""

import logging

from stream.config import PipelineConfig
from stream.kafka.client import Client
from stream.service import route
from stream.service.control import ControlLog, Route
from stream.service.snapshots import create_snapshot_topic

log = logging.getLogger("driftline")


class Preparation:
    def __init__(self, client: Client, pipeline: PipelineConfig, control: ControlLog) -> None:
        self._client, self._pipeline, self._control = client, pipeline, control
        self._first_ends: dict[str, list[int]] = {}
        self.lacks_input = False
        """At the last attempt, an input topic was absent or empty."""

    def attempt(self) -> Route | None:
        """The route, once all its topics exist. None while there is something to wait for."""
        client, pipeline = self._client, self._pipeline
        ends = {topic: [end for _, end in client.bounds(topic)] for topic in pipeline.source_topics}
        self.lacks_input = not all(map(any, ends.values()))
        # What arrives while we wait for a topic, or for its first records, is no backlog.
        self._first_ends = ends | self._first_ends
        if absent := [topic for topic, found in ends.items() if not found]:
            log.warning("%s: waiting for the topic %r to be created", pipeline.name, absent[0])
            return None
        partitions = len(ends[pipeline.topic])
        route.create_output_topics(client, pipeline, partitions)
        if (agreed := self._agree(ends)) is None:
            return None
        if agreed.sequenced:
            route.create_sequenced_topic(client, pipeline, partitions)
        create_snapshot_topic(client, pipeline, len(client.bounds(route.task_topic(pipeline, agreed.sequenced))))
        return agreed

    def _agree(self, ends: dict[str, list[int]]) -> Route | None:
        pipeline, control = self._pipeline, self._control
        control.create()
        control.refresh()
        if control.route is None:
            if (sequenced := route.needs_sequencer(self._client, pipeline, len(ends[pipeline.topic]))) is None:
                log.info("%s: waiting for the first records of %r", pipeline.name, pipeline.topic)
                return None
            backlog = {topic: self._first_ends[topic] or [0] * len(found) for topic, found in ends.items()}
            control.append(Route(sequenced, backlog))
        return control.route
