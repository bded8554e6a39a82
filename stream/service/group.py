"""One stay in a consumer group, with the producer that commits on its behalf. Any error ends it."""

from collections.abc import Iterable, Mapping

from stream.kafka.client import Address, Client, Messages, Polled, Position, Producer
from stream.service.commit import commit, send


class Session:
    def __init__(self, client: Client, group: str, topic: str) -> None:
        self._client, self._group = client, group
        self.consumer = client.member(group, topic)
        self._producer: Producer | None = None
        self._membership: object = None
        self._just_committed = self._owes_commit = False

    def poll(self, timeout_s: float) -> Polled:
        assert not self._owes_commit, "`expect` could commit the outputs that were sent ahead, without their offsets"
        if self._producer:
            self._producer.expect(more=self._just_committed)
        self._just_committed = False
        polled = self.consumer.poll(timeout_s)
        self._membership = polled.membership
        if polled.assigned is not None:
            # Each partition has a transactional id, and a worker uses one of its own. Taking them all thus ends the
            # transaction of any worker that died, which would hide later outputs until it timed out.
            self._close_producer()
            for partition in polled.assigned:
                self._close_producer()
                self._producer = self._client.producer(f"{self._group}.{partition}")
        return polled

    def send_ahead(self, messages: Iterable[Messages]) -> None:
        """Part of a `commit` that must follow before the next poll."""
        assert self._producer is not None
        send(self._producer, messages)
        self._owes_commit = True

    def commit(self, messages: Iterable[Messages], offsets: Mapping[Address, Position]) -> None:
        assert self._producer is not None
        assert self._membership is not None
        commit(self._producer, messages, offsets, self._membership)
        self._just_committed, self._owes_commit = True, False

    def close(self) -> None:
        self._close_producer()
        self.consumer.close()

    def _close_producer(self) -> None:
        if self._producer:
            self._producer.close()
            self._producer = None
