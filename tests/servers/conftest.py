import pytest

from tests.servers.harness import Deployment


@pytest.fixture
def deploy_on(tmp_path, client_name):
    """`deploy_on(kafka_settings, redis_settings, ...)` makes a Deployment, whose workers end with the test."""
    made = []

    def make(kafka_settings, redis_settings, **settings):
        made.append(Deployment(tmp_path, {"client": client_name} | kafka_settings, redis_settings, **settings))
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()


@pytest.fixture
def deploy(deploy_on, kafka, redis_server):
    return lambda **settings: deploy_on({"bootstrap": kafka.bootstrap}, {"url": redis_server.url}, **settings)
