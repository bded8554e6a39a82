"""What every librdkafka handle shares: how it reaches the brokers, and how its errors and logs reach us."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from stream.config import KafkaConfig
from stream.kafka.client import CALL_TIMEOUT_MS, BrokerError
from stream.security import split_addresses, without_secrets

CALL_TIMEOUT_S = CALL_TIMEOUT_MS / 1000


def connection_settings(config: KafkaConfig) -> dict[str, Any]:
    addresses = split_addresses(config.bootstrap.split(","), "bootstrap", 9092)
    settings = {
        "bootstrap.servers": ",".join(
            f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in addresses
        ),
        "client.id": "driftline",
        "security.protocol": config.security_protocol,
        "reconnect.backoff.max.ms": 1000,
        "metadata.recovery.strategy": "none",  # An error gives us new handles, which start from `bootstrap` anyway.
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "logger": logging.getLogger("librdkafka"),
        "log_level": 4,  # Warnings and worse.
    }
    if config.uses_tls:
        # The wheel's own OpenSSL would look elsewhere than Python's for the system's authorities.
        system = ssl.get_default_verify_paths()
        settings["ssl.ca.location"] = config.ca_file or system.cafile or system.capath
        settings["ssl.certificate.location"] = config.certificate_file
        settings["ssl.key.location"] = config.key_file or config.certificate_file
        settings["ssl.key.password"] = config.key_password
    if config.username:
        settings["sasl.mechanism"] = config.sasl_mechanism
        settings["sasl.username"], settings["sasl.password"] = config.username, config.password
    return {name: value for name, value in settings.items() if value not in (None, "")}


def broker_error(error: object) -> BrokerError:
    cause = f"{error.name()}: {error.str()}" if isinstance(error, KafkaError) else str(error)
    return BrokerError(f"Kafka: {without_secrets(cause)}")


@contextmanager
def translated() -> Iterator[None]:
    """Fatal, abortable or retriable, an error ends the handle. The library has already retried until our timeout."""
    try:
        yield
    except (KafkaException, BufferError) as error:
        raise broker_error(error.args[0]) from None
    except SystemError as error:
        # With a fatal error already raised, the library goes on to call its logger, and Python objects to that.
        cause = error.__cause__
        raise broker_error(cause.args[0] if isinstance(cause, KafkaException) else error) from None
