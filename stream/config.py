"""The config file: connections, and each pipeline's topics and model."""

import os
import re
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from state.errors import UsageError
from stream.pipelines import Needs, pipeline_class
from stream.security import Secured, split_addresses
from stream.settings import Definition, parse_section, suggestion

OUTPUT_STREAMS = ("predictions", "drift", "rejected")
_NAME = r"^[A-Za-z0-9._-]{1,200}\Z"
Topic = Annotated[str, Meta(pattern=_NAME)]
_SASL_MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN")
# Strict, since a URL parser would take part of a password with a bare / or # for the host, and errors quote the host.
_REDIS_URL = re.compile(
    r"rediss?://([^\s/?#\[\]]*@)?(?P<address>[^\s/?#@]*)(/(?P<db>[0-9]{1,9})?)?|unix://(?P<path>/[^?#@]+)(\?db=[0-9]{1,9})?"
)


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class KafkaConfig(Secured, frozen=True, kw_only=True):
    bootstrap: str = "127.0.0.1:9092"
    client: Literal["kafka-python", "confluent"] = "kafka-python"
    session_timeout_s: Annotated[float, Meta(ge=1, le=300)] = 8.0
    batch_records: Annotated[int, Meta(ge=1, le=1_000_000)] = 10_000
    snapshot_every_s: Annotated[float, Meta(gt=0)] = 600.0
    tls: bool | None = None
    sasl_mechanism: str = _SASL_MECHANISMS[0]

    def __post_init__(self) -> None:
        split_addresses(self.bootstrap.split(","), "bootstrap", 9092)
        self.check_tls(self.uses_tls, "remove `tls = false`")
        if self.sasl_mechanism not in _SASL_MECHANISMS:
            raise ValueError(f"`sasl_mechanism` must be one of {', '.join(_SASL_MECHANISMS)}.")
        if bool(self.username) != bool(self.password):
            raise ValueError("`username` and `password` must be set together.")

    @property
    def uses_tls(self) -> bool:
        """Unless told otherwise, a password never travels in the clear."""
        return bool(self.username or self.ca_file or self.certificate_file) if self.tls is None else self.tls

    @property
    def security_protocol(self) -> str:
        """As every Kafka client spells it."""
        return ("SASL_" if self.username else "") + ("SSL" if self.uses_tls else "PLAINTEXT")


class RedisConfig(Secured, frozen=True, kw_only=True):
    url: str = "redis://127.0.0.1:6379/0"
    prefix: Topic = "driftline"
    checkpoint_every_s: Annotated[float, Meta(gt=0)] = 5.0
    max_outage_s: Annotated[float, Meta(gt=0)] = 900.0
    cluster: tuple[str, ...] = ()
    sentinels: tuple[str, ...] = ()
    sentinel_master: str | None = None
    sentinel_username: str | None = None
    sentinel_password: str | None = None

    def __post_init__(self) -> None:
        url = _REDIS_URL.fullmatch(self.url)
        if not url or not self.url.isascii():
            raise ValueError(
                "`url` must be redis://HOST:PORT/DB, rediss://HOST:PORT/DB for TLS, or unix:///PATH, with no options. "
                "Percent-encode a password in it, or set `password` instead."
            )
        split_addresses(filter(None, [url["address"]]), "url", 0)
        split_addresses(self.cluster, "cluster", 0)
        split_addresses(self.sentinels, "sentinels", 0)
        self.check_tls(self.uses_tls, "start `url` with rediss://")
        if bool(self.sentinels) != bool(self.sentinel_master):
            raise ValueError("`sentinels` and `sentinel_master` must be set together.")
        if sum(map(bool, (self.cluster, self.sentinels, url["path"]))) > 1:
            raise ValueError("use only one of `cluster`, `sentinels` and a unix:// `url`.")
        if self.cluster and int(url["db"] or 0):
            raise ValueError("a Cluster has only database 0, but `url` names another.")

    @property
    def uses_tls(self) -> bool:
        return self.url.startswith("rediss://")


class RegistryConfig(Secured, frozen=True, kw_only=True):
    url: str | None = None

    def __post_init__(self) -> None:
        if self.url is not None and not re.fullmatch(r"https?://[^\s@?#]+", self.url):
            raise ValueError(
                "`url` must be http://HOST:PORT or https://HOST:PORT. A login goes in `username` and `password`."
            )


class MetricsConfig(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 9464


class LogsConfig(Section, frozen=True):
    format: Literal["plain", "json"] = "plain"


class Wiring(Section, frozen=True):
    """The settings of a pipeline that don't affect its model."""

    topic: Topic | Annotated[tuple[Topic, ...], Meta(min_length=1)] | None = None
    label_topic: Topic | None = None
    merge: bool | None = None
    group: Topic | None = None
    predictions_topic: Topic | None = None
    drift_topic: Topic | None = None
    rejected_topic: Topic | None = None
    encoding: str = "json"
    pack_outputs: bool = False

    def __post_init__(self) -> None:
        if self.encoding.lower() in ("protobuf", "proto"):
            raise ValueError("driftline doesn't read Protobuf: convert the topic to JSON, MessagePack or Avro first.")
        if self.encoding not in ("json", "msgpack", "avro"):
            raise ValueError('`encoding` must be "json", "msgpack" or "avro".')


class _File(Section, frozen=True):
    kafka: KafkaConfig = KafkaConfig()
    redis: RedisConfig = RedisConfig()
    metrics: MetricsConfig = MetricsConfig()
    logs: LogsConfig = LogsConfig()
    schema_registry: RegistryConfig = RegistryConfig()
    pipelines: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True)
class PipelineConfig:
    name: str
    wiring: Wiring
    definition: Definition

    @property
    def source_topics(self) -> list[str]:
        """Those of events, and then that of labels."""
        topic, labels = self.wiring.topic, self.wiring.label_topic
        if topic is None:
            raise UsageError(f"pipelines.{self.name}: `topic` must be set to use Kafka.")
        return list(dict.fromkeys([*([topic] if isinstance(topic, str) else topic), *filter(None, [labels])]))

    @property
    def topic(self) -> str:
        return self.source_topics[0]

    @cached_property
    def needs(self) -> Needs:
        return pipeline_class(self.definition.kind).needs(self.definition.settings())

    @property
    def sequencer_group(self) -> str:
        return f"{self.group}.sequencer"

    def own_topic(self, purpose: str) -> str:
        """The internal topic for "control", "snapshots" or "sequenced"."""
        return f"{self.name}.{purpose}"

    @property
    def group(self) -> str:
        return self.wiring.group or f"driftline.{self.name}"

    def output_topic(self, stream: str) -> str:
        """Where "predictions", "drift" or "rejected" go."""
        return getattr(self.wiring, f"{stream}_topic") or f"{self.name}.{stream}"


@dataclass(frozen=True)
class Config:
    kafka: KafkaConfig
    redis: RedisConfig
    metrics: MetricsConfig
    logs: LogsConfig
    schema_registry: RegistryConfig
    pipelines: dict[str, PipelineConfig]

    def pipeline(self, name: str | None = None) -> PipelineConfig:
        """The named pipeline, or the only one."""
        names = ", ".join(self.pipelines)
        if name is None:
            if len(self.pipelines) > 1:
                raise UsageError(f"the config has several pipelines: pick one with --pipeline ({names}).")
            return next(iter(self.pipelines.values()))
        if name not in self.pipelines:
            raise UsageError(f"there is no pipeline {name!r}.{suggestion(name, self.pipelines)} Pipelines: {names}.")
        return self.pipelines[name]


def load_config(path: Path | str) -> Config:
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"can't read the config {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    return parse_config(document)


def parse_config(document: dict[str, Any]) -> Config:
    file = parse_section(_with_environment(document), _File, "")
    if not file.pipelines:
        raise UsageError("the config has no pipeline: add a [pipelines.NAME] section with a `kind` and a `topic`.")
    pipelines = {name: _parse_pipeline(name, section) for name, section in file.pipelines.items()}
    groups = [pipeline.group for pipeline in pipelines.values()]
    if len(set(groups)) < len(groups):
        raise UsageError("two pipelines have the same `group`: each needs its own.")
    return Config(file.kafka, file.redis, file.metrics, file.logs, file.schema_registry, pipelines)


def _parse_pipeline(name: str, section: dict[str, Any]) -> PipelineConfig:
    where = f"pipelines.{name}"
    if not re.match(_NAME, name):
        raise UsageError(f"the pipeline name {name!r} names topics, so it may hold only letters, digits and ._-")
    given = dict(section)
    kind = given.pop("kind", None)
    if not isinstance(kind, str):
        raise UsageError(f'{where}: `kind` must be set, for example kind = "forecast".')
    wiring = parse_section({key: given.pop(key) for key in Wiring.__struct_fields__ if key in given}, Wiring, where)
    pipeline = PipelineConfig(name, wiring, Definition.of(kind, given, where, Wiring.__struct_fields__))
    if wiring.topic and (both := set(pipeline.source_topics) & set(map(pipeline.output_topic, OUTPUT_STREAMS))):
        raise UsageError(f"{where}: {min(both)!r} is both its input and an output, so it would feed on itself.")
    return pipeline


def _with_environment(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_environment(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_environment(inner) for inner in value]
    return re.sub(r"\$\{(\w+)\}", _variable, value) if isinstance(value, str) else value


def _variable(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise UsageError(f"the config uses ${{{match[1]}}}, but that environment variable is not set.")
    return os.environ[match[1]]
