"""Kafka's side: logs with markers and a last stable offset, transactions with epochs, groups with generations."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from stream.kafka.client import Address, Bounds, BrokerError

SESSION_TIMEOUT_S = 3
REBALANCE_TIMEOUT_S = 10
TRANSACTION_TIMEOUT_S = 20


@dataclass(eq=False)
class Transaction:
    began_at: float
    state: str = "open"
    written: dict = field(default_factory=lambda: defaultdict(list))
    offsets: dict = field(default_factory=dict)


class Message(NamedTuple):
    key: bytes | None
    value: bytes
    transaction: Transaction | None = None


class Log:
    """A message's place is its offset. None is a marker, or a record that compaction took."""

    def __init__(self):
        self.messages, self.start, self.first_open = [], 0, {}

    @property
    def stable_end(self):
        return min(self.first_open.values(), default=len(self.messages))

    def committed(self, start=0):
        """Offsets and messages. From 0, that includes what retention has deleted."""
        for offset in range(start, self.stable_end):
            message = self.messages[offset]
            if message and (message.transaction is None or message.transaction.state == "committed"):
                yield offset, message

    def trim(self, offset):
        if offset > len(self.messages):
            raise BrokerError("offset out of range")
        self.start = max(self.start, offset)


class Topic(NamedTuple):
    id: str
    logs: list[Log]
    settings: dict


class Group:
    def __init__(self):
        self.offsets, self.members, self.generation = {}, [], 0
        self.rejoined, self.rebalancing_since = set(), None
        self.assignments = {}

    def rebalance(self, now):
        if self.rebalancing_since is None:
            self.rejoined, self.rebalancing_since = set(), now

    def join(self, member, now):
        if member not in self.members:
            self.members.append(member)
        self.rebalance(now)
        self.rejoined.add(member)

    def leave(self, member, now):
        if member in self.members:
            self.members.remove(member)
            self.rebalance(now)


class Broker:
    def __init__(self, clock, random):
        self._clock, self._random, self._ids = clock, random, count()
        self.topics, self.groups = {}, defaultdict(Group)
        self.epochs, self.open = defaultdict(int), {}
        self.ever_committed = set()
        """Every message's value, and every (address, position)."""

    def create(self, name, partitions, settings=None):
        if name not in self.topics:
            self.topics[name] = Topic(f"id{next(self._ids)}", [Log() for _ in range(partitions)], dict(settings or {}))

    def widen(self, name, partitions):
        logs = self.topics[name].logs
        logs += [Log() for _ in range(partitions - len(logs))]

    def logs(self, name):
        return self.topics[name].logs if name in self.topics else []

    def log(self, address):
        if address.partition >= len(logs := self.logs(address.topic)):
            raise BrokerError(f"unknown topic or partition {address}")
        return logs[address.partition]

    def bounds(self, name):
        return [Bounds(log.start, log.stable_end) for log in self.logs(name)]

    def addresses(self, name):
        return [Address(name, number) for number in range(len(self.logs(name)))]

    def append(self, address, key, value, transaction=None):
        log = self.log(address)
        if transaction:
            log.first_open.setdefault(transaction, len(log.messages))
            transaction.written[log].append(value)
        log.messages.append(Message(key, value, transaction))

    def fence(self, name):
        self.end(name, "aborted")
        self.epochs[name] += 1
        return self.epochs[name]

    def transaction(self, name, epoch):
        if self.epochs[name] != epoch:
            raise BrokerError("producer fenced")
        return self.open.setdefault(name, Transaction(self._clock()))

    def end(self, name, state):
        if transaction := self.open.pop(name, None):
            transaction.state = state
            for log, values in transaction.written.items():
                del log.first_open[transaction]
                log.messages.append(None)
                if state == "committed":
                    self.ever_committed.update(values)
            if state == "committed":
                for (group, address), position in transaction.offsets.items():
                    self.set_offset(group, address, position)

    def set_offset(self, group, address, position):
        self.groups[group].offsets[address] = position
        self.ever_committed.add((address, position))

    def offset_is_pending(self, group, address):
        return any((group, address) in transaction.offsets for transaction in self.open.values())

    def settle(self, group):
        """Begin a generation once every member has asked to."""
        if group.rebalancing_since is None or not group.rejoined.issuperset(group.members):
            return
        group.generation, group.rebalancing_since = group.generation + 1, None
        members = self._random.sample(group.members, len(group.members))
        group.assignments = {
            member: list(range(place, len(self.logs(member.topic)), len(members)))
            for place, member in enumerate(members)
        }

    def expire(self):
        now = self._clock()
        for name in [name for name, each in self.open.items() if now - each.began_at > TRANSACTION_TIMEOUT_S]:
            self.fence(name)
        for group in self.groups.values():
            late = group.rebalancing_since is not None and now - group.rebalancing_since > REBALANCE_TIMEOUT_S
            for member in list(group.members):
                if member.process.silent_s > SESSION_TIMEOUT_S or (late and member not in group.rejoined):
                    group.leave(member, now)
            self.settle(group)
