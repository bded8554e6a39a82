"""Real servers, shared by a session. A test that stops or reconfigures one should start its own."""

import os

import pytest

from deploy.stack import Kafka, Redis, Unavailable

CLIENTS = ("kafka-python", "confluent")


def pytest_addoption(parser):
    parser.addoption("--client", choices=CLIENTS, default=CLIENTS[0], help="for real-server tests that name none")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "require_server" in item.fixturenames:
            item.add_marker(pytest.mark.servers)


@pytest.fixture(scope="session")
def client_name(request):
    return request.config.getoption("client")


@pytest.fixture(scope="session", params=CLIENTS)
def each_client(request):
    return request.param


@pytest.fixture(scope="session")
def require_server():
    """`require_server(Kafka)` returns the class, or skips the test if that server can't be had."""

    def require(kind):
        try:
            kind.require()
        except Unavailable as error:
            reason = f"needs a real {kind.__name__}. {error}"
            if os.environ.get("DRIFTLINE_REQUIRE_SERVERS") == "1":
                pytest.fail(reason, pytrace=False)
            pytest.skip(reason)
        return kind

    return require


@pytest.fixture(scope="session")
def kafka(require_server, tmp_path_factory):
    server = require_server(Kafka)(tmp_path_factory.mktemp("kafka")).start()
    yield server
    server.kill()  # Its data is thrown away, and a clean shutdown takes seconds.


@pytest.fixture(scope="session")
def redis_server(require_server, tmp_path_factory):
    with require_server(Redis)(tmp_path_factory.mktemp("redis")) as server:
        yield server
