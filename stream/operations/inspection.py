"""Whether Kafka and Redis are fit to run a config. It only reads."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import redis

from stream.config import OUTPUT_STREAMS, Config, PipelineConfig
from stream.kafka.client import BrokerError, Client, connect
from stream.service.redis_connection import connect_redis, key_prefix

_SHORT_RETENTION = timedelta(days=1)


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    text: str


def inspect_kafka(config: Config, pipelines: Sequence[PipelineConfig]) -> Iterator[Finding]:
    try:
        with closing(connect(config.kafka)) as client:
            client.describe(pipelines[0].topic)
            yield Finding("ok", f"Kafka answers at {config.kafka.bootstrap}.")
            for topic in dict.fromkeys(topic for pipeline in pipelines for topic in pipeline.source_topics):
                yield from _input_topic(client, topic)
            for pipeline in pipelines:
                yield from _own_topics(client, pipeline)
    except BrokerError as error:
        yield Finding("problem", str(error))


def _input_topic(client: Client, topic: str) -> Iterator[Finding]:
    if (info := client.describe(topic)) is None:
        yield Finding("warning", f"The input {topic} doesn't exist. `run` waits for it, and `feed` creates it.")
        return
    settings = client.settings(topic)
    age, size = _limits(settings)
    kept = f"for {age}" if age is not None else "with no time limit"
    yield Finding("ok", f"The input {topic} has {info.partitions} partition(s), and keeps records {kept}.")
    if age is not None and age < _SHORT_RETENTION:
        yield Finding("warning", f"A stop of more than {age} loses events of {topic}: raise its retention.ms.")
    if size is not None:
        yield Finding("warning", f"A backlog over {size:,} bytes a partition loses events of {topic}: retention.bytes.")
    if "compact" in settings["cleanup.policy"]:
        yield Finding("warning", f"{topic} is compacted, so Kafka may remove events before they are read.")


def _own_topics(client: Client, pipeline: PipelineConfig) -> Iterator[Finding]:
    lasting = [pipeline.own_topic("snapshots"), pipeline.own_topic("control")]
    topics = [*map(pipeline.output_topic, OUTPUT_STREAMS), *lasting]
    present = [topic for topic in topics if client.describe(topic)]
    if present:
        yield Finding("ok", f"These exist: {', '.join(present)}.")
    if missing := [topic for topic in topics if topic not in present]:
        yield Finding("ok", f"`run` will create {', '.join(missing)}, if this user may.")
    for topic in filter(present.__contains__, lasting):
        settings = client.settings(topic)
        if _limits(settings) != (None, None) or "compact" in settings["cleanup.policy"]:
            cure = "set cleanup.policy=delete, retention.ms=-1 and retention.bytes=-1"
            yield Finding("problem", f"Kafka may delete records of {topic} that a restore needs: {cure}.")


def _limits(settings: Mapping[str, str]) -> tuple[timedelta | None, int | None]:
    """The age and the size at which Kafka deletes records."""
    if "delete" not in settings["cleanup.policy"]:
        return None, None
    age_ms, size = int(settings["retention.ms"]), int(settings["retention.bytes"])
    limited = 0 <= age_ms / 1000 < timedelta.max.total_seconds()  # "For ever" is also spelled as the largest long.
    return timedelta(milliseconds=age_ms) if limited else None, size if size >= 0 else None


def inspect_redis(config: Config, pipeline: PipelineConfig) -> Iterator[Finding]:
    connection = connect_redis(config.redis)
    try:
        # Not PING, which the service's own ACL needn't allow.
        connection.hexists(f"{key_prefix(config.redis, pipeline)}:state:0", "manifest")
    except redis.RedisError as error:
        yield Finding("problem", f"can't use Redis: {error}")
        return
    yield Finding("ok", "Redis answers.")
    try:
        if config.redis.cluster:
            for node in connection.get_primaries():
                yield from _redis_server(connection.get_redis_connection(node), f"Redis at {node.name}")
        else:
            yield from _redis_server(connection, "Redis")
    except redis.RedisError as error:
        yield Finding("warning", f"Redis's settings were not all checked, which takes INFO and CONFIG GET: {error}")


def _redis_server(server: Any, name: str) -> Iterator[Finding]:
    info = server.info()
    if info.get("role") == "slave":
        yield Finding("problem", f"{name} is a replica, which takes no checkpoints: name the primary.")
    policy = info.get("maxmemory_policy", "unknown")
    if policy == "noeviction" or policy.startswith("volatile-"):  # No key of ours expires.
        yield Finding("ok", f"{name} won't evict checkpoints: its maxmemory-policy is {policy}.")
    else:
        yield Finding(
            "problem" if info.get("maxmemory") and policy.startswith("allkeys-") else "warning",
            f"{name} may evict checkpoints once it reaches a maxmemory: change maxmemory-policy from {policy} to "
            "noeviction.",
        )
    if info.get("aof_enabled"):
        yield Finding("ok", f"{name} persists to an append-only file.")
    elif server.config_get("save").get("save"):
        yield Finding("ok", f"{name} persists by snapshots. With `appendonly yes`, its restart means less replay.")
    else:
        yield Finding(
            "warning", f"{name} doesn't persist, so after its restart models come from Kafka: set `appendonly yes`."
        )
