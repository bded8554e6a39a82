"""Reaching Redis, alone, behind Sentinel or as a Cluster, and the names of a pipeline's keys there."""

import re
from collections.abc import Callable
from functools import partial
from itertools import starmap
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.connection import parse_url
from redis.retry import Retry

from state.stores.redis import RedisStore
from stream.config import PipelineConfig, RedisConfig
from stream.security import hide, split_addresses, without_secrets

_TIMEOUTS = {"socket_timeout": 2, "socket_connect_timeout": 1}
_SENTINEL_TIMEOUTS = {"socket_timeout": 1, "socket_connect_timeout": 1}
_CLIENT_REPR = re.compile(r"<redis\.client\.Redis.*?host=([^,]*),port=(\d+).*?\)>\)>\)>")  # In Sentinel errors.
_ADVICE = {
    "CERTIFICATE_VERIFY_FAILED": "the server's certificate is not trusted: check `ca_file` and the host name",
    "_ALERT_": "the server refused the TLS connection: check `certificate_file`",
    "EOF occurred": "the server hung up during TLS: check `certificate_file`, and that the port takes TLS",
    "reset by peer": "the server hung up: if it keeps doing so, check whether it needs rediss:// or `certificate_file`",
    " - auth:": "a Sentinel refused the login: check `sentinel_username` and `sentinel_password`",
    "invalid username-password": "the login was refused: check `username` and `password`",
    "uthentication required": "the server needs a `password`",
    "no permissions": "the user's ACL lacks a command or key that the service needs",
    "MovedError": "this server is part of a Cluster: set `cluster`",
}


def connect_redis(config: RedisConfig) -> Any:
    """It connects on first use, so a Redis that is down needn't stop a start."""
    options: dict[str, Any] = parse_url(config.url)  # type: ignore[no-untyped-call]
    hide(options.get("password"), config.password, config.key_password, config.sentinel_password)
    options.pop("connection_class", None)
    if "path" in options:
        options["unix_socket_path"] = options.pop("path")
    options |= {name: value for name in ("username", "password") if (value := getattr(config, name))}
    return _Connection(partial(_client, config, options, _transport(config)))


def _transport(config: RedisConfig) -> dict[str, Any]:
    # Protocol 2 logs in with AUTH, whose errors name the cause. Callers retry by themselves, so the library doesn't.
    options: dict[str, Any] = {"protocol": 2, "retry": Retry(NoBackoff(), 0)}
    if config.uses_tls:
        config.tls_context("redis")  # The library would find a bad file only when it connects, and not name it.
        options |= {"ssl": True, "ssl_check_hostname": True, "ssl_ca_certs": config.ca_file or None}
        options |= {"ssl_certfile": config.certificate_file or None, "ssl_keyfile": config.key_file or None}
        options["ssl_password"] = config.key_password
    return options


def _client(config: RedisConfig, server: dict[str, Any], transport: dict[str, Any]) -> Any:
    options: dict[str, Any] = server | transport | _TIMEOUTS
    if not (config.cluster or config.sentinels):
        return redis.Redis(**options)
    options = {name: value for name, value in options.items() if name not in ("host", "port")}
    if config.cluster:
        options.pop("db", None)
        addresses = split_addresses(config.cluster, "cluster", 6379)
        nodes = list(starmap(ClusterNode, addresses))
        # The configured names are kept, since every node may come back at a new address.
        return redis.RedisCluster(
            startup_nodes=nodes, dynamic_startup_nodes=False, require_full_coverage=False, **options
        )
    login = {"username": config.sentinel_username, "password": config.sentinel_password}
    addresses = split_addresses(config.sentinels, "sentinels", 26379)
    sentinel = redis.Sentinel(addresses, sentinel_kwargs=transport | login | _SENTINEL_TIMEOUTS)
    return sentinel.master_for(str(config.sentinel_master), **options)


class _Connection:
    """Stands in for a client until it is needed, since a Cluster client connects as soon as it is made."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._client: Any = None

    def __getattr__(self, name: str) -> Any:
        if self._client is None:
            client = _explained(self._make)
            client.execute_command = partial(_explained, client.execute_command)
            self._client = client  # Threads that race here each make one, and all but the last are dropped.
        return getattr(self._client, name)


def _explained(call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return call(*args, **kwargs)
    except (redis.RedisError, redis.exceptions.RedisClusterException) as error:
        cause = f"{type(error).__name__}: {error}"
    # Raised out here so that it doesn't carry the original, whose text may quote a password.
    advice = next((advice for sign, advice in _ADVICE.items() if sign in cause), None)
    cause = without_secrets(_CLIENT_REPR.sub(r"\1:\2", cause))
    raise redis.RedisError(f"{advice} ({cause})" if advice else cause)


def key_prefix(config: RedisConfig, pipeline: PipelineConfig) -> str:
    return f"{config.prefix}:{pipeline.name}"


def task_store(connection: Any, config: RedisConfig, pipeline: PipelineConfig, partition: int) -> RedisStore:
    return RedisStore(connection, f"{key_prefix(config, pipeline)}:state:{partition}")
