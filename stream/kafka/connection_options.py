"""How kafka-python reaches the brokers: addresses, TLS and SASL, and the cause when it can't."""

from functools import partial
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from stream.config import KafkaConfig
from stream.security import hide, without_secrets

_ADVICE = {
    "CERTIFICATE_VERIFY_FAILED": "the broker's certificate is not trusted: check `ca_file` and the host name",
    "ALERT": "the broker refused the TLS connection: check `certificate_file`",
    "UnsupportedSaslMechanism": "the broker doesn't offer this `sasl_mechanism`",
    "IllegalSaslState": "this listener takes no login: remove `username`, or use another port",
    "SaslAuthenticationFailed": "the broker refused the login: check `username`, `password` and `sasl_mechanism`",
    "Handshake failed": "the TLS handshake failed: check `tls`, and that the port is a TLS listener",
    "": "check `bootstrap`, and whether the listener needs `tls`, a `certificate_file` or a `username`",
}


def connection_options(config: KafkaConfig) -> dict[str, Any]:
    hide(config.password, config.key_password)
    options: dict[str, Any] = {
        "bootstrap_servers": [address.strip() for address in config.bootstrap.split(",")],
        "client_id": "driftline",
        "bootstrap_timeout_ms": 5000,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": config.security_protocol,
        "kafka_client": _net_client,
    }
    if config.uses_tls:
        options["ssl_context"] = config.tls_context("kafka")
    if config.username:
        options["sasl_mechanism"] = config.sasl_mechanism
        options["sasl_plain_username"], options["sasl_plain_password"] = config.username, config.password
    return options


def _net_client(**options: Any) -> Any:
    net = NetworkSelector(**options)
    return _PatientClient(net, _ExplainingManager(net, **options))


class _PatientClient(KafkaNetClient):  # type: ignore[misc]
    def await_ready(self, *args: Any, **kwargs: Any) -> bool:
        """Told False, a producer tries a transaction's request again. On the library's exception, it loses it."""
        try:
            return bool(super().await_ready(*args, **kwargs))
        except errors.KafkaConnectionError:
            return False


class _ExplainingManager(KafkaConnectionManager):  # type: ignore[misc]
    """The library only logs why a first connection failed, and then reports a timeout."""

    _cause = ""

    def get_connection(self, *args: Any, **kwargs: Any) -> Any:
        connection = super().get_connection(*args, **kwargs)
        if not self.bootstrapped:
            connection.init_future.add_errback(self._note)
            connection._sasl_authenticate = partial(self._log_in, connection)
        return connection

    async def _log_in(self, connection: Any, *args: Any) -> None:
        try:
            await type(connection)._sasl_authenticate(connection, *args)
        except errors.KafkaConnectionError:
            # A broker hangs up right after its refusal, and the library drops a reply that arrives with the hang-up.
            self._note(errors.SaslAuthenticationFailedError("disconnected while logging in"))
            raise

    def _note(self, error: Exception) -> None:
        if _rank(str(error)) < _rank(self._cause) or not self._cause:
            self._cause = str(error)

    def bootstrap(self, *args: Any, **kwargs: Any) -> None:
        try:
            super().bootstrap(*args, **kwargs)
        except errors.KafkaError as error:
            cause = self._cause or str(error)
            advice = list(_ADVICE.values())[_rank(cause)]
            raise errors.KafkaConnectionError(f"{advice} ({without_secrets(cause)})") from None


def _rank(cause: str) -> int:
    """The most telling of several failures is kept, since the last try is often just cut short."""
    return next(place for place, sign in enumerate(_ADVICE) if sign in cause)
