import pytest

from tests.servers.harness import Deployment


@pytest.fixture
def deploy_on(tmp_path):
    """`deploy_on(kafka_settings, redis_settings, ...)` makes a Deployment, whose workers end with the test."""
    made = []

    def make(*connections, **settings):
        made.append(Deployment(tmp_path, *connections, **settings))
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()


@pytest.fixture
def deploy(deploy_on, kafka, redis_server):
    return lambda **settings: deploy_on({"bootstrap": kafka.bootstrap}, {"url": redis_server.url}, **settings)
