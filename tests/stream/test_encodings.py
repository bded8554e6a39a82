import base64
import io
import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from random import Random

import fastavro
import msgspec
import pytest

from state.errors import UsageError
from stream.config import RegistryConfig, parse_config
from stream.encodings import Transcoder
from stream.encodings.avro import AvroReader
from stream.kafka.client import BrokerError
from stream.records import Records
from stream.settings import Definition
from stream.task import Task

TICK = {"ts": datetime(2026, 3, 2, tzinfo=UTC), "symbol": "A", "price": 1.5}
SYMBOL = {"type": "enum", "name": "Symbol", "symbols": ["A"]}
TYPES = {"ts": {"type": "long", "logicalType": "timestamp-micros"}, "symbol": "Symbol", "price": ["null", "double"]}
SCHEMA = {"type": "record", "name": "Tick", "fields": [{"name": name, "type": kind} for name, kind in TYPES.items()]}
ANSWERS = {
    "/schemas/ids/1": {"schema": json.dumps(SCHEMA), "references": [{"name": "Symbol", "subject": "s", "version": 1}]},
    "/subjects/s/versions/1": {"schema": json.dumps(SYMBOL)},
    "/schemas/ids/2": {"schema": "message Tick {}", "schemaType": "PROTOBUF"},
}


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        allowed = self.headers["Authorization"] == "Basic " + base64.b64encode(b"reader:s3cret-word").decode()
        self.send_response(401 if not allowed else 200 if self.path in ANSWERS else 404)
        self.end_headers()
        self.wfile.write(json.dumps(ANSWERS.get(self.path, {"error_code": 40403}) if allowed else {}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def registry():
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield RegistryConfig(url=f"http://127.0.0.1:{server.server_port}", username="reader", password="s3cret-word")
        server.shutdown()


def avro(event, number=1):
    named, body = {}, io.BytesIO()
    fastavro.parse_schema(SYMBOL, named)
    fastavro.schemaless_writer(body, fastavro.parse_schema(SCHEMA, named), event)
    return b"\0" + number.to_bytes(4) + body.getvalue()


def pipeline_of(encoding):
    return parse_config(
        {"pipelines": {"p": {"kind": "forecast", "topic": "t", "horizon": 1, "encoding": encoding}}}
    ).pipeline()


def run(encoding, read, values):
    pipeline = pipeline_of(encoding)
    return Task(pipeline.definition).process(Transcoder(pipeline, read).as_json(Records.of(values, "t")))


def test_each_encoding_gives_the_outputs_of_json(registry):
    expected = msgspec.json.encode(
        Task(pipeline_of("json").definition).process(Records.of([msgspec.json.encode(TICK)])).predictions
    )
    for outputs in (
        run("msgpack", msgspec.msgpack.decode, [msgspec.msgpack.encode([TICK])]),
        run("avro", AvroReader(registry).read, [avro(TICK)]),
    ):
        assert msgspec.json.encode(outputs.predictions) == expected != b"[]"


def test_bad_avro_is_rejected_with_its_cause(registry):
    outputs = run("avro", AvroReader(registry).read, [b"{}", avro(TICK, 2), avro(TICK, 3), avro(TICK)[:-3], avro(TICK)])
    causes = ["zero byte", "Protobuf", "no schema 3", "doesn't fit"]
    assert [cause in one.content for cause, one in zip(causes, outputs.rejected, strict=True)] == [True] * 4
    assert outputs.accepted == 1


def test_a_registry_that_refuses_us_rejects_nothing(registry):
    with pytest.raises(BrokerError, match="401"):
        run("avro", AvroReader(msgspec.structs.replace(registry, password="not-the-word")).read, [avro(TICK)])


def test_damaged_messages_never_crash(registry):
    random = Random(0)
    for encoding, read, whole, kept in (
        ("msgpack", msgspec.msgpack.decode, msgspec.msgpack.encode(TICK), 0),
        ("avro", AvroReader(registry).read, avro(TICK), 5),
    ):
        values = [b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\xdf\xff\xff\xff\xff", b""]
        for _ in range(3000):
            place = random.randrange(kept, len(whole))
            values.append(whole[:place] + random.randbytes(random.randint(0, 9)) + whole[place + 1 :])
        outputs = run(encoding, read, values)
        assert outputs.accepted + len({one.offset for one in outputs.rejected}) >= len(values) - 10


def test_protobuf_is_named():
    with pytest.raises(UsageError, match="doesn't read Protobuf"):
        pipeline_of("protobuf")


def test_stored_state_takes_another_mapping_only_where_that_is_safe():
    copy = Task(Definition.of("forecast", {"horizon": 1, "input": {"time_unit": "s"}})).copy()
    wanted = Definition.of("forecast", {"horizon": 1, "input": {"time_unit": "ms"}})
    assert Task.restore(copy.as_checkpoint(), wanted, any_input=True).definition == wanted
    with pytest.raises(UsageError, match="`input`"):
        Task.restore(copy.as_checkpoint(), wanted)
