"""The client interface on confluent-kafka, whose work for each message is done in C by librdkafka."""

from collections.abc import Sequence

from stream.kafka.admin import Admin
from stream.kafka.client import Address
from stream.kafka.confluent.consumer import Member, Reader
from stream.kafka.confluent.producer import Producer


class ConfluentClient(Admin):
    def member(self, group: str, topic: str) -> Member:
        self.reach()
        return Member(self._config, group, topic)

    def reader(self, addresses: Sequence[Address], group: str | None = None) -> Reader:
        self.reach()
        return Reader(self._config, group)

    def producer(self, transactional_id: str | None = None) -> Producer:
        self.reach()
        return Producer(self._config, transactional_id)

    def reach(self) -> None:
        """librdkafka retries a failed connection for ever, where the admin client says what to check."""
        _ = self._admin
