"""Which partition a key belongs on."""

import functools

from kafka.partitioner import murmur2


@functools.lru_cache(maxsize=1 << 18)
def partition_of(key: bytes | None, partitions: int) -> int:
    """As Kafka's Java client decides it. Messages with no key stay together, and so in order."""
    return 0 if key is None else int(murmur2(key) & 0x7FFFFFFF) % partitions
