"""A task's checkpoint in Redis. It is one hash, so it lives on one Cluster node and is evicted whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis

from state.checkpoint import Changes, Checkpoint, Manifest
from state.errors import CheckpointError, StoreConflictError, StoreUnavailableError

_ADD_CHUNK = """
if redis.call('HGET', KEYS[1], 'owner') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'chunk:' .. ARGV[2], ARGV[3])
return 1
"""

# Scripts don't roll back, so every check precedes the one write that makes the new chunks visible. Repeating the
# script is harmless, since a reply can be lost after it ran.
_PUBLISH = """
local owner, sequence = unpack(redis.call('HMGET', KEYS[1], 'owner', 'sequence'))
if owner ~= ARGV[1] or tonumber(sequence) > tonumber(ARGV[2]) then return 0 end
local wanted = {}
for i = 4, #ARGV do
    if redis.call('HEXISTS', KEYS[1], 'chunk:' .. ARGV[i]) == 0 then return 0 end
    wanted['chunk:' .. ARGV[i]] = true
end
redis.call('HSET', KEYS[1], 'sequence', ARGV[2], 'manifest', ARGV[3])
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
    if field:sub(1, 6) == 'chunk:' and not wanted[field] then redis.call('HDEL', KEYS[1], field) end
end
return 1
"""


@contextmanager
def reaching_redis() -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, redis.exceptions.RedisClusterException, OSError) as error:
        raise StoreUnavailableError(f"Redis: {error}") from error


class RedisStore:
    def __init__(self, connection: Any, key: str) -> None:
        self._redis, self._key = connection, key
        self._owner = ""
        self._sequence = 0

    @reaching_redis()
    def claim(self) -> None:
        self._owner, self._sequence = uuid.uuid4().hex, 0
        self._redis.hset(self._key, mapping={"owner": self._owner, "sequence": 0})

    @reaching_redis()
    def load(self) -> Checkpoint | None:
        sealed = self._redis.hget(self._key, "manifest")
        if sealed is None:
            return None
        manifest = Manifest.decode(sealed)
        return Checkpoint(manifest, (self._chunk(entry.name, sealed) for entry in manifest.chunks))

    @reaching_redis()
    def _chunk(self, name: str, sealed_manifest: bytes) -> bytes:
        chunk: bytes | None = self._redis.hget(self._key, f"chunk:{name}")
        if chunk is not None:
            return chunk
        if self._redis.hget(self._key, "manifest") != sealed_manifest:
            raise StoreConflictError("the checkpoint was replaced while it was being read")
        raise CheckpointError(f"the checkpoint in Redis is incomplete: chunk {name} is missing")

    @reaching_redis()
    def save(self, changes: Changes) -> None:
        for name, sealed in changes.encoded():
            self._run(_ADD_CHUNK, name, sealed)
        self._sequence += 1
        names = [entry.name for entry in changes.manifest.chunks]
        self._run(_PUBLISH, self._sequence, changes.manifest.encode(), *names)

    @reaching_redis()
    def delete(self) -> None:
        self._redis.unlink(self._key)

    def _run(self, script: str, *arguments: Any) -> None:
        if not self._redis.eval(script, 1, self._key, self._owner, *arguments):
            raise StoreConflictError("Redis lost this checkpoint, or another worker claimed it")
