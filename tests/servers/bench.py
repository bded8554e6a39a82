"""A client on a real broker, and short ways to write, read and join through it."""

import uuid
from contextlib import ExitStack, closing

from stream.config import KafkaConfig
from stream.kafka import tools
from stream.kafka.client import Address, Messages, connect
from stream.service.commit import commit
from tests.servers.harness import wait_for


class Bench(ExitStack):
    """A topic of one partition, and a group of the same name."""

    def __init__(self, bootstrap, client, **settings):
        super().__init__()
        self.client = self.keep(connect(KafkaConfig(bootstrap=bootstrap, client=client, **settings)))
        self.name = uuid.uuid4().hex
        self.address = Address(self.name, 0)
        self.client.create(self.name, 1, {"max.message.bytes": "10000"})

    def keep(self, closable):
        return self.enter_context(closing(closable))

    def producer(self):
        return self.keep(self.client.producer(self.name))

    def messages(self, *values):
        return Messages(self.name, [None] * len(values), values)

    def write(self, *values):
        commit(self.producer(), [self.messages(*values)], {}, None)
        wait_for(lambda: values[-1] in self.read(), "the commit to show", 20)

    def leave_open(self, value, transactional_id):
        producer = self.keep(self.client.producer(transactional_id))
        producer.begin()
        producer.send(self.messages(value))
        producer.confirm()
        return producer

    def join(self):
        member = self.keep(self.client.member(self.name, self.name))
        return member, wait_for(lambda: member.poll(0.1).membership, "the group to settle")

    def read(self):
        return [value for records in tools.tail(self.client, self.name, True, False) for value in records.values]

    def reader(self, group=None):
        return self.keep(self.client.reader([self.address], group))

    def take(self, consumer, count):
        values = []

        def enough():
            values.extend(value for records in consumer.poll(0.1).batches for value in records.values)
            return len(values) >= count

        wait_for(enough, f"{count} records", 30)
        return values
