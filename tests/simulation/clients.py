"""The client's side of Kafka. Any call that crosses the network may fail before or after it takes effect."""

from contextlib import suppress
from functools import wraps
from itertools import islice
from typing import NamedTuple

from stream.kafka.client import Address, BrokerError, Polled, TopicInfo
from stream.kafka.placement import partition_of
from stream.records import Records

CALL_TIMEOUT_S = 8


def remote(method):
    @wraps(method)
    def call(self, *arguments, **named):
        self.process.reach(method.__name__, "kafka_error", BrokerError)
        result = method(self, *arguments, **named)
        self.process.reach(method.__name__, "kafka_reply_lost", BrokerError)
        return result

    return call


class Membership(NamedTuple):
    member: "Member"
    generation: int


class Connection:
    def __init__(self, process):
        self.process, self.world, self.broker = process, process.world, process.world.broker

    def close(self):
        pass


class Client(Connection):
    @remote
    def describe(self, topic):
        found = self.broker.topics.get(topic)
        return found and TopicInfo(found.id, len(found.logs))

    @remote
    def bounds(self, topic):
        return self.broker.bounds(topic)

    @remote
    def create(self, topic, partitions, settings=None):
        self.broker.create(topic, partitions, settings)

    @remote
    def widen(self, topic, partitions):
        self.broker.widen(topic, partitions)

    @remote
    def settings(self, topic):
        return self.broker.topics[topic].settings

    @remote
    def trim(self, address, offset):
        self.broker.log(address).trim(offset)

    @remote
    def has_members(self, group):
        return bool(self.broker.groups[group].members)

    @remote
    def set_offsets(self, group, offsets):
        if self.broker.groups[group].members:
            raise BrokerError("the group is not empty")
        for address, position in offsets.items():
            self.broker.set_offset(group, address, position)

    def member(self, group, topic):
        return Member(self.process, group, topic)

    def reader(self, addresses, group=None):
        return Reader(self.process, addresses, group)

    @remote
    def producer(self, transactional_id=None):
        return Producer(self.process, transactional_id)


class Reader(Connection):
    def __init__(self, process, addresses, group):
        super().__init__(process)
        self.group = group
        self._park(addresses)

    def _park(self, addresses):
        self._positions, self._reading, self._high_water = dict.fromkeys(addresses, 0), set(), {}

    @remote
    def poll(self, timeout_s):
        return self._fetch()

    def _fetch(self):
        batches, random = [], self.world.random
        for address, start in self._positions.items():
            if address not in self._reading or address in self.world.stalled or self.world.strikes("slow_fetch"):
                continue
            if address.topic not in self.broker.topics:
                continue
            log = self.broker.log(address)
            if not log.start <= start <= len(log.messages):
                self._reading.remove(address)
                return Polled(batches, out_of_range=[address])
            self._high_water[address] = len(log.messages)
            limit = random.randint(1, self.world.batch_records)
            found = list(islice(log.committed(start), limit))
            # Markers that follow a full batch are passed only by the next fetch.
            self._positions[address] = found[-1][0] + 1 if len(found) == limit else max(start, log.stable_end)
            if found:
                batches.append(as_records(address, found))
        return Polled(batches)

    def read_from(self, address, offset):
        assert address in self._positions, f"{address} is not assigned"
        self._positions[address] = offset
        self._reading.add(address)

    def pause(self, address):
        self._reading.discard(address)

    def position(self, address):
        return self._positions[address]

    def caught_up(self, address):
        return address in self._high_water and self._positions[address] >= self._high_water[address]

    @remote
    def committed(self, address):
        deadline = self.world.now + CALL_TIMEOUT_S
        while self.broker.offset_is_pending(self.group, address):
            if self.world.now > deadline:
                raise BrokerError("unstable offset commit")
            self.world.run(1)
        return self.broker.groups[self.group].offsets.get(address)


class Member(Reader):
    def __init__(self, process, group, topic):
        super().__init__(process, [], group)
        self.topic, self._generation = topic, None

    @remote
    def poll(self, timeout_s):
        group = self.broker.groups[self.group]
        if self not in group.members or group.rebalancing_since is not None:
            if self._generation and self.world.strikes("late_heartbeat"):
                return self._fetch()._replace(membership=Membership(self, self._generation))
            self._generation = None
            group.join(self, self.world.now)
            self.broker.settle(group)
            if group.rebalancing_since is not None:
                return Polled()
        membership = Membership(self, group.generation)
        if self._generation == group.generation:
            return self._fetch()._replace(membership=membership)
        self._generation = group.generation
        self._park([Address(self.topic, number) for number in group.assignments[self]])
        return Polled(membership=membership, assigned=group.assignments[self])

    def close(self):
        self.process.reach("leave")
        self.broker.groups[self.group].leave(self, self.world.now)


class Producer(Connection):
    """Closing one leaves its transaction open. A batch that was lost fails `confirm`, but not `commit`."""

    def __init__(self, process, name):
        super().__init__(process)
        self._name, self._epoch = name, name and self.broker.fence(name)
        self._queued, self._lost = [], False

    def _transaction(self):
        return self._name and self.broker.transaction(self._name, self._epoch)

    def _deliver(self):
        queued, self._queued = self._queued, []
        for topic, keys, values, partition in queued:
            if self.world.strikes("batch_lost"):
                self._lost = True
                continue
            transaction, count = self._transaction(), len(self.broker.logs(topic))
            for key, value in zip(keys, values, strict=True):
                place = partition_of(key, count) if partition is None else partition
                self.broker.append(Address(topic, place), key, value, transaction)

    def begin(self):
        self.process.reach("begin")

    def expect(self, more):
        pass

    @remote
    def send(self, messages):
        self._queued.append(messages)
        if self.world.random.random() < 0.5:
            self._deliver()

    @remote
    def confirm(self):
        self._deliver()
        if self._lost:
            raise BrokerError("a batch expired")

    @remote
    def send_offsets(self, offsets, membership):
        member, generation = membership
        group = self.broker.groups[member.group]
        # As on a real broker, generation -1 is never checked.
        if generation != -1 and (member not in group.members or generation != group.generation):
            raise BrokerError("illegal generation")
        self._transaction().offsets.update({(member.group, address): at for address, at in offsets.items()})

    @remote
    def commit(self):
        self._deliver()
        if self.world.strikes("abort"):
            self._transaction()
            self.broker.fence(self._name)
        if self.world.strikes("commit_delayed"):
            self.world.later(self.world.random.uniform(0, 6), self._commit_unheard)
            raise BrokerError("no answer about a transaction")
        self._commit()

    def _commit(self):
        self._transaction()
        self.broker.end(self._name, "committed")

    def _commit_unheard(self):
        with suppress(BrokerError):
            self._commit()


def as_records(address, found):
    offsets, messages = zip(*found, strict=True)
    keys, values, _ = zip(*messages, strict=True)
    return Records(*address, offsets, keys, [0] * len(found), values, bytes(len(found)))
