"""All that the service asks of Kafka. A client library, or a simulator, implements this and nothing more."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from state.errors import DriftlineError, UsageError
from stream.config import KafkaConfig
from stream.records import Records

CALL_TIMEOUT_MS = 30_000


class BrokerError(DriftlineError):
    """A call failed or timed out. It may still have taken effect."""


class Address(NamedTuple):
    topic: str
    partition: int


class TopicInfo(NamedTuple):
    id: str
    partitions: int


class Bounds(NamedTuple):
    start: int
    end: int
    """Where a reader of committed records would stop."""


class Position(NamedTuple):
    """A committed offset and its metadata."""

    offset: int
    note: str


class Messages(NamedTuple):
    topic: str
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    partition: int | None = None
    """None places each message by its key, as Kafka's Java client does."""


class Polled(NamedTuple):
    batches: Sequence[Records] = ()
    membership: object = None
    """Proof of owning the partitions as of this poll, to commit with. None while the group is settling."""
    assigned: Sequence[int] | None = None
    """Set after a rebalance. All of these partitions are paused until `read_from`."""
    out_of_range: Sequence[Address] = ()
    """Partitions whose log no longer holds the offset being read. They are now paused."""


class Consumer(Protocol):
    """Reads committed records only, and never chooses or commits an offset by itself."""

    def poll(self, timeout_s: float) -> Polled: ...
    def read_from(self, address: Address, offset: int) -> None: ...
    def pause(self, address: Address) -> None: ...
    def position(self, address: Address) -> int:
        """The next offset to be read, which also passes transaction markers."""

    def caught_up(self, address: Address) -> bool:
        """Whether everything that the partition held at its last fetch has been returned."""

    def committed(self, address: Address) -> Position | None:
        """The group's offset, once no open transaction could change it."""

    def close(self) -> None: ...


class Producer(Protocol):
    """Unfit for further use after any error."""

    def begin(self) -> None:
        """Open a transaction, unless one is open."""

    def send(self, messages: Messages) -> None: ...
    def confirm(self) -> None:
        """Wait until the broker has every message sent. If one is lost, this fails, or else the commit does."""

    def send_offsets(self, offsets: Mapping[Address, Position], membership: object) -> None: ...
    def commit(self) -> None: ...
    def expect(self, more: bool) -> None:
        """A hint between transactions: whether another is likely at once, and worth preparing during the poll."""

    def close(self) -> None: ...


class Client(Protocol):
    def describe(self, topic: str) -> TopicInfo | None: ...
    def bounds(self, topic: str) -> list[Bounds]:
        """For each partition."""

    def create(self, topic: str, partitions: int, settings: Mapping[str, str] | None = None) -> None:
        """Create the topic unless it exists."""

    def widen(self, topic: str, partitions: int) -> None:
        """Add partitions until there are at least this many."""

    def settings(self, topic: str) -> Mapping[str, str]: ...
    def trim(self, address: Address, offset: int) -> None:
        """Delete the records before `offset`."""

    def has_members(self, group: str) -> bool: ...
    def set_offsets(self, group: str, offsets: Mapping[Address, Position]) -> None:
        """Fails unless the group is empty."""

    def member(self, group: str, topic: str) -> Consumer: ...
    def reader(self, addresses: Sequence[Address], group: str | None = None) -> Consumer:
        """A consumer of these partitions, all paused, which can see a group's offsets but doesn't join it."""

    def producer(self, transactional_id: str | None = None) -> Producer:
        """Taking a transactional id fences its last holder and ends the transaction that it left open."""

    def close(self) -> None: ...


def connect(config: KafkaConfig) -> Client:
    if config.client == "kafka-python":
        from stream.kafka.kafka_python import KafkaPythonClient

        return KafkaPythonClient(config)
    try:
        from stream.kafka.confluent import ConfluentClient
    except ModuleNotFoundError as error:
        if error.name != "confluent_kafka":
            raise
        raise UsageError("""kafka: `client = "confluent"` needs an extra: pip install 'driftline[fast]'""") from None
    return ConfluentClient(config)
