"""Redis, one command at a time. Each write is checked against what Kafka has committed."""

from collections import defaultdict

from state.checkpoint import Checkpoint, Manifest
from state.errors import CheckpointError, StoreConflictError, StoreUnavailableError
from stream.kafka.client import Address
from stream.records import LATEST
from stream.service.commit import as_position
from stream.service.directory import HOMES
from stream.task import read_header


class Redis:
    def __init__(self):
        self.hashes = defaultdict(dict)
        self.down = self.full = False

    def backup(self):
        return defaultdict(dict, {key: dict(fields) for key, fields in self.hashes.items()})

    def flush(self):
        self.hashes = defaultdict(dict)

    def checkpoint(self, partition):
        fields = self.hashes[partition]
        if "manifest" not in fields:
            return None
        manifest = Manifest.decode(fields["manifest"])
        return Checkpoint(manifest, [fields["chunk", entry.name] for entry in manifest.chunks])


class Connection:
    def __init__(self, process):
        self._process, self._world = process, process.world

    def _command(self, name, key, run, grows=True):
        redis = self._world.redis
        self._process.reach(name, "redis_error", StoreUnavailableError)
        if redis.down or (redis.full and grows):
            raise StoreUnavailableError("Redis is down or full")
        result = run(redis.hashes[key])
        self._process.reach(name, "redis_reply_lost", StoreUnavailableError)
        return result


class Store(Connection):
    def __init__(self, process, partition):
        super().__init__(process)
        self._partition, self._owner = partition, None

    def claim(self):
        self._owner = object()
        self._command("claim", self._partition, lambda fields: fields.update(owner=self._owner))

    def _read(self, field):
        return self._command("load", self._partition, lambda fields: fields.get(field), grows=False)

    def load(self):
        if (sealed := self._read("manifest")) is None:
            return None
        manifest = Manifest.decode(sealed)
        return Checkpoint(manifest, (self._chunk(entry.name, sealed) for entry in manifest.chunks))

    def _chunk(self, name, sealed):
        if chunk := self._read(("chunk", name)):
            return chunk
        if self._read("manifest") != sealed:
            raise StoreConflictError("the checkpoint was replaced while it was being read")
        raise CheckpointError(f"chunk {name} is missing")

    def save(self, changes):
        for chunk in changes.added:
            self._write({("chunk", chunk.name): chunk.encode()})
        position = as_position(read_header(changes.manifest.header).stamp)
        committed = (Address(self._world.task_topic, self._partition), position) in self._world.broker.ever_committed
        assert committed, f"a checkpoint is ahead of Kafka: {position}"
        self._write({"manifest": changes.manifest.encode()}, {("chunk", one.name) for one in changes.manifest.chunks})

    def _write(self, new, kept=None):
        def run(fields):
            if fields.get("owner", 0) is not self._owner or not fields.keys() >= (kept or set()):
                raise StoreConflictError("Redis lost this checkpoint, or another worker claimed it")
            if kept is not None:
                for field in fields.keys() - kept - {"owner"}:
                    del fields[field]
            fields.update(new)

        self._command("save", self._partition, run)


class Directory(Connection):
    def claim(self, keys, partition):
        def run(homes):
            return next(((key, homes[key]) for key in keys if homes.setdefault(key, partition) != partition), None)

        return self._command("claim_home", HOMES, run)

    def write(self, name, values):
        def run(fields):
            for key, value in values.items():
                if value is None:
                    fields.pop(key, None)
                else:
                    committed = value in self._world.broker.ever_committed
                    assert committed or not name.startswith(LATEST), f"`{name}` is ahead of Kafka: {value}"
                    fields[key] = value

        self._command("write", name, run)
