"""Reaching Redis, and the names of a pipeline's keys there."""

from typing import Any

import redis

from state.stores.redis import RedisStore
from stream.config import PipelineConfig, RedisConfig


def connect_redis(config: RedisConfig) -> Any:
    """It connects on first use, so a Redis that is down needn't stop a start."""
    return redis.Redis.from_url(config.url, socket_timeout=5, socket_connect_timeout=2)


def key_prefix(config: RedisConfig, pipeline: PipelineConfig) -> str:
    return f"{config.prefix}:{pipeline.name}"


def task_store(connection: Any, config: RedisConfig, pipeline: PipelineConfig, partition: int) -> RedisStore:
    return RedisStore(connection, f"{key_prefix(config, pipeline)}:state:{partition}")
