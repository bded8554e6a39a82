"""What Redis holds for each key: its latest output, for anyone to read, and the one partition that may feed it."""

import logging
from collections.abc import Collection, Mapping
from concurrent.futures import Executor, Future
from typing import Any, Protocol

import msgspec

from state.errors import StoreUnavailableError
from state.stores.redis import reaching_redis
from stream.records import Lookups

log = logging.getLogger("driftline")

HOMES = "homes"
FLUSH_EVERY_S = 0.02
_RETRY_S = 1.0
_FIELDS_PER_CALL = 1000
# Lists travel as one MessagePack argument, since redis-py spends a microsecond of Python on each argument.
_SET = "redis.call('HSET', KEYS[1], unpack(cmsgpack.unpack(ARGV[1])))"
_CLAIM = """
for _, key in ipairs(cmsgpack.unpack(ARGV[2])) do
    if redis.call('HSETNX', KEYS[1], key, ARGV[1]) == 0 then
        local home = redis.call('HGET', KEYS[1], key)
        if home ~= ARGV[1] then return {key, home} end
    end
end
"""
_as_argument = msgspec.msgpack.Encoder().encode


class Directory(Protocol):
    def claim(self, keys: Collection[str], partition: int) -> tuple[str, int] | None:
        """Make `partition` the home of these keys. Returns one that has another home, and that home."""

    def write(self, name: str, values: Mapping[str, bytes | None]) -> None:
        """Set fields of a lookup. None deletes one."""


class RedisDirectory:
    def __init__(self, connection: Any, prefix: str) -> None:
        self._redis, self._prefix = connection, prefix

    @reaching_redis()
    def claim(self, keys: Collection[str], partition: int) -> tuple[str, int] | None:
        taken = self._redis.eval(_CLAIM, 1, f"{self._prefix}:{HOMES}", partition, _as_argument(list(keys)))
        return (taken[0].decode(), int(taken[1])) if taken else None

    @reaching_redis()
    def write(self, name: str, values: Mapping[str, bytes | None]) -> None:
        items = list(values.items())
        for start in range(0, len(items), _FIELDS_PER_CALL):
            part = items[start : start + _FIELDS_PER_CALL]
            if gone := [key for key, value in part if value is None]:
                self._redis.hdel(f"{self._prefix}:{name}", *gone)
            if fields := [text for key, value in part if value for text in (key, value.decode())]:
                self._redis.eval(_SET, 1, f"{self._prefix}:{name}", _as_argument(fields))


def overlay(older: Lookups, newer: Lookups) -> Lookups:
    for name, values in newer.items():
        older.setdefault(name, {}).update(values)
    return older


class Publisher:
    """Writes committed lookups off the loop. While one write is under way, newer values replace those that wait."""

    def __init__(self, directory: Directory, background: Executor) -> None:
        self._directory, self._background = directory, background
        self.pending: Lookups = {}
        self._sent: Lookups = {}
        self._writing: Future[None] | None = None
        self._next_at = 0.0

    def owes(self, name: str, key: str) -> bool:
        return key in self.pending.get(name, ()) or (self._writing is not None and key in self._sent.get(name, ()))

    def flush(self, now: float, wait: bool = False) -> None:
        if self._writing and (wait or self._writing.done()):
            writing, self._writing = self._writing, None
            try:
                writing.result()
            except StoreUnavailableError as error:
                log.warning("can't store the latest outputs, and will try again: %s", error)
                self.pending, self._next_at = overlay(self._sent, self.pending), now + _RETRY_S
        if self.pending and self._writing is None and (wait or now >= self._next_at):
            self._sent, self.pending, self._next_at = self.pending, {}, now + FLUSH_EVERY_S
            self._writing = self._background.submit(self._write, self._sent)

    def _write(self, lookups: Lookups) -> None:
        encode = msgspec.json.encode
        for name, values in lookups.items():
            self._directory.write(name, {key: None if one is None else encode(one) for key, one in values.items()})
