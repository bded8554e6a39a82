"""Avro in Confluent's framing: a zero byte, a schema's number in the registry, and the data."""

import base64
import functools
import io
import urllib.error
import urllib.parse
import urllib.request
from http.client import HTTPException
from typing import Any

import msgspec

from state.errors import UsageError
from stream.config import RegistryConfig
from stream.kafka.client import BrokerError
from stream.security import hide

try:
    import fastavro
except ImportError:
    raise UsageError("Avro needs the `avro` extra: in the checkout, run pip install '.[avro]'.") from None

_TIMEOUT_S = 5
_NO_SUCH_SCHEMA = 40403


class _Answer(msgspec.Struct, rename="camel"):
    schema: str = ""
    schema_type: str = "AVRO"
    references: list[dict[str, Any]] = []


class AvroReader:
    def __init__(self, config: RegistryConfig) -> None:
        if config.url is None:
            raise UsageError('encoding = "avro" needs a [schema_registry] section with its `url`.')
        hide(config.password, config.key_password)
        self._config, self._url = config, config.url.rstrip("/")
        self._tls = config.tls_context("schema_registry")
        self._schema = functools.lru_cache(1000)(self._look_up)

    def read(self, value: bytes) -> Any:
        """ValueError if the record is at fault. BrokerError if the registry is, so that the record is tried again."""
        if len(value) < 5 or value[0] != 0:
            raise ValueError("it doesn't begin with a zero byte and a schema's number")
        schema = self._schema(int.from_bytes(value[1:5]))
        if isinstance(schema, ValueError):
            raise ValueError(*schema.args)
        try:
            return fastavro.schemaless_reader(io.BytesIO(value[5:]), schema)
        except (EOFError, LookupError, StopIteration, MemoryError, ArithmeticError):
            raise ValueError("the data doesn't fit its schema") from None

    def _look_up(self, number: int) -> Any:
        answer = self._get(f"/schemas/ids/{number}")
        if answer is None:
            return ValueError(f"the registry has no schema {number}")
        if answer.schema_type != "AVRO":
            return ValueError(f"schema {number} is {answer.schema_type.title()}, which driftline doesn't read")
        try:
            return self._parse(answer, {})
        except (ValueError, fastavro.schema.SchemaParseException) as error:
            return ValueError(f"schema {number} is invalid: {error}")

    def _parse(self, answer: _Answer, named: dict[str, Any]) -> Any:
        for reference in answer.references:
            subject = urllib.parse.quote(reference["subject"], safe="")
            if reference["name"] not in named and (
                other := self._get(f"/subjects/{subject}/versions/{reference['version']}")
            ):
                self._parse(other, named)
        return fastavro.parse_schema(msgspec.json.decode(answer.schema), named)

    def _get(self, path: str) -> _Answer | None:
        request = urllib.request.Request(self._url + path)
        if self._config.username:
            login = base64.b64encode(f"{self._config.username}:{self._config.password or ''}".encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT_S, context=self._tls) as response:
                return msgspec.json.decode(response.read(), type=_Answer)
        except (OSError, HTTPException, msgspec.DecodeError) as error:
            # A bare 404 may mean a wrong address, which must not get every record rejected.
            if isinstance(error, urllib.error.HTTPError) and b"%d" % _NO_SUCH_SCHEMA in error.read(1000):
                return None
            raise BrokerError(f"the schema registry at {self._url}: {error}") from None
