"""The service on secured servers, with no more rights than docs/service.md lists."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest
import redis
from kafka import KafkaAdminClient, admin

from deploy.stack import Kafka, Redis
from deploy.stack.server import HOST, free_port
from state.errors import StoreUnavailableError
from state.stores.redis import RedisStore
from stream.config import KafkaConfig, RedisConfig
from stream.kafka import tools
from stream.kafka.client import BrokerError, connect
from stream.kafka.confluent.producer import Producer
from stream.service.redis_connection import connect_redis, task_store
from stream.task import read_header
from tests.servers.harness import quotes, wait_for

SECRET = "hunter2"
PASSWORD, WRONG_PASSWORD, KEY_PASSWORD = (f"{SECRET}-{which}" for which in ("right", "wrong", "key"))
LOGIN = {"username": "svc", "password": PASSWORD}
REDIS_COMMANDS = "eval hset hsetnx hget hmget hexists hkeys hdel scan unlink select cluster|slots command asking"
REDIS_USERS = {
    "user default": "off",
    "user admin": "on >admin ~* &* +@all",
    "user svc": f"on >{PASSWORD} ~driftline:* " + " ".join(f"+{name}" for name in REDIS_COMMANDS.split()),
}
KAFKA_RIGHTS = [
    ("TOPIC", "p", ["READ", "WRITE", "CREATE", "DESCRIBE_CONFIGS", "ALTER", "DELETE"]),
    ("GROUP", "driftline.", ["READ"]),
    ("TRANSACTIONAL_ID", "driftline.", ["WRITE"]),
]


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Paths by name: an authority, a server and a client that it signed, and a stranger that it didn't."""
    folder = tmp_path_factory.mktemp("pem")
    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, options in {
        "ca": "-nodes -addext keyUsage=keyCertSign",
        "stranger": "-nodes",
        "server": f"-nodes {signed} -addext subjectAltName=IP:{HOST}",
        "client": f"-passout pass:{KEY_PASSWORD} {signed}",
    }.items():
        line = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name} {options}"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run([*line.split(), *files], cwd=folder, check=True, capture_output=True)
    (folder / "server.both").write_text((folder / "server.key").read_text() + (folder / "server.crt").read_text())
    return {path.name: str(path) for path in folder.iterdir()}


@pytest.fixture(scope="module")
def client_tls(pem):
    files = {"ca_file": pem["ca.crt"], "certificate_file": pem["client.crt"], "key_file": pem["client.key"]}
    return files | {"key_password": KEY_PASSWORD}


@pytest.fixture(scope="module")
def brokers(require_server, tmp_path_factory, pem, client_tls):
    """The [kafka] section for each way into one broker."""
    sasl, mutual = f"{HOST}:{free_port()}", f"{HOST}:{free_port()}"
    modules, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
    settings = {
        "listeners": f"SASL_SSL://{sasl},SSL://{mutual}",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pem["server.both"],
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": pem["ca.crt"],
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
        f"{listener}.plain.sasl.jaas.config": f'{modules}.plain.PlainLoginModule required user_svc="{PASSWORD}";',
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=client",
    }
    server = require_server(Kafka)(tmp_path_factory.mktemp("kafka"), settings=settings).start()
    try:
        with KafkaAdminClient(bootstrap_servers=server.bootstrap) as operator:
            user = admin.UserScramCredentialUpsertion("svc", admin.ScramMechanism.SCRAM_SHA_512, PASSWORD)
            operator.alter_user_scram_credentials([user])
            operator.create_acls([allow(kind, prefix, right) for kind, prefix, each in KAFKA_RIGHTS for right in each])
        scram = {"bootstrap": sasl, "ca_file": pem["ca.crt"]} | LOGIN
        yield {
            "open": {"bootstrap": server.bootstrap},
            "scram": scram,
            "plain": scram | {"sasl_mechanism": "PLAIN"},
            "mutual": {"bootstrap": mutual} | client_tls,
        }
    finally:
        server.kill()


def allow(kind, prefix, right):
    names = admin.ResourcePattern(admin.ResourceType[kind], prefix, admin.ACLResourcePatternType.PREFIXED)
    return admin.ACL("User:svc", "*", admin.ACLOperation[right], admin.ACLPermissionType.ALLOW, names)


@pytest.fixture
def start_redis(require_server, tmp_path):
    with ExitStack() as stack:

        def start(settings, port=None):
            port = port or free_port()
            server = require_server(Redis)(tmp_path / f"redis{port}", port, settings).start()
            stack.callback(server.kill)
            return server

        yield start


@pytest.fixture
def start_tls_redis(start_redis, pem):
    def start(settings=()):
        port = free_port()
        tls = {"port": 0, "tls-port": port, "tls-ca-cert-file": pem["ca.crt"]}
        tls |= {"tls-cert-file": pem["server.crt"], "tls-key-file": pem["server.key"]}
        return start_redis(tls | REDIS_USERS | dict(settings), port)

    return start


@contextmanager
def operating(server, client_tls):
    with closing(connect_redis(RedisConfig(url=f"rediss://admin:admin@{server.address}", **client_tls))) as client:
        yield client


def stored_events(deployment):
    config, count = deployment.config.redis, 0
    with closing(connect_redis(config)) as connection:
        for number in range(deployment.partitions):
            checkpoint = task_store(connection, config, deployment.pipeline, number).load()
            count += read_header(checkpoint.manifest.header).stamp.count if checkpoint else 0
    return count


def run_through(deployment, count=600):
    """Returns all that the service showed to the outside."""
    deployment.send(quotes(count))
    service = deployment.start().wait_until("predictions_total", count)
    deployment.assert_feed_equals_replay()
    metrics = service.samples(None)
    service.stop()
    assert stored_events(deployment) == count
    assert "WARNING" not in service.log
    return f"{metrics} {service.log} {deployment.config}"


def test_scram_over_tls_with_a_three_node_cluster(deploy_on, brokers, start_tls_redis, client_tls):
    nodes = [
        start_tls_redis({"cluster-enabled": "yes", "tls-cluster": "yes", "cluster-port": free_port()}) for _ in range(3)
    ]
    with ExitStack() as stack:
        clients = [stack.enter_context(operating(node, client_tls)) for node in nodes]
        for client, slots in zip(clients, [(0, 5460), (5461, 10922), (10923, 16383)], strict=True):
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            client.execute_command("CLUSTER", "MEET", HOST, nodes[0].port, nodes[0].settings["cluster-port"])
        wait_for(lambda: all(b"state:ok" in each.execute_command("CLUSTER", "INFO") for each in clients), "a Cluster")
        cluster = {"url": "rediss://", "cluster": [f"{HOST}:{free_port()}", nodes[0].address]} | LOGIN | client_tls
        deployment = deploy_on(brokers["scram"], cluster)
        assert SECRET not in run_through(deployment)
        assert sum(client.dbsize() > 0 for client in clients) > 1
        reset = deployment.command("state", "reset", arguments=["--yes"])
        assert reset.returncode == 0, reset.stderr
        assert stored_events(deployment) == 0


def test_client_certificates_and_an_acl_user_whose_secrets_stay_hidden(deploy_on, brokers, start_tls_redis, client_tls):
    server = start_tls_redis()
    deployment = deploy_on(brokers["mutual"], {"url": f"rediss://svc:{PASSWORD}@{server.address}/0"} | client_tls)
    shown, checked = run_through(deployment), deployment.command("check")
    assert "events understood" in checked.stdout
    with operating(server, client_tls) as client:
        stored = [client.hgetall(key) for key in client.scan_iter()]
        manifest = task_store(client, deployment.config.redis, deployment.pipeline, 0).load().manifest
    assert SECRET not in f"{shown} {checked.stdout} {checked.stderr} {stored} {manifest}"


@pytest.mark.parametrize("way", ["scram", "plain", "mutual"])
def test_confluent_takes_each_way_in(way, deploy_on, brokers, redis_server):
    deployment = deploy_on(brokers[way] | {"client": "confluent"}, {"url": redis_server.url})
    if way == "scram":
        assert SECRET not in run_through(deployment)
    else:
        deployment.send(quotes(10))
        assert sum(map(len, tools.tail(deployment.client, deployment.pipeline.topic, True, False))) == 10


def test_confluent_itself_distrusts_a_strange_certificate_and_hides_a_wrong_password(brokers, pem, caplog):
    cases = {"certificate verify failed": {"ca_file": pem["stranger.crt"]}, "SASL": {"password": WRONG_PASSWORD}}
    for cause, settings in cases.items():
        with closing(Producer(KafkaConfig(**brokers["scram"] | settings), None)) as producer:
            wait_for(lambda: producer._producer.poll(0) < 0 or cause in caplog.text, cause, 20)  # noqa: B023
    assert SECRET not in caplog.text


def test_checkpoints_follow_a_sentinel_failover(deploy_on, brokers, start_redis):
    secured = {"requirepass": PASSWORD, "masterauth": PASSWORD, "repl-diskless-sync-delay": 0}
    primary = start_redis(secured)
    replica = start_redis(secured | {"replicaof": f"{HOST} {primary.port}"})
    with redis.Redis(HOST, primary.port, password=PASSWORD) as client:
        wait_for(lambda: client.info().get("slave0", {}).get("state") == "online", "the replica")
    watch = {"monitor": f"main {HOST} {primary.port} 1", "auth-pass": f"main {PASSWORD}"}
    watch |= {"down-after-milliseconds": "main 1000", "failover-timeout": "main 2000"}
    sentinel = start_redis({f"sentinel {name}": value for name, value in watch.items()} | {"requirepass": KEY_PASSWORD})
    found_by = {"sentinels": [f"{HOST}:{free_port()}", sentinel.address], "sentinel_master": "main"}
    deployment = deploy_on(brokers["plain"], found_by | {"password": PASSWORD, "sentinel_password": KEY_PASSWORD})
    deployment.send(quotes(400))
    service = deployment.start().wait_until("predictions_total", 400)
    primary.kill()
    deployment.send(quotes(400, first=400))
    wait_for(lambda: "+switch-master" in sentinel.log.read_text(), "the failover")
    deployment.assert_feed_equals_replay()
    deployment.document["redis"] = {"url": replica.url, "password": PASSWORD}
    wait_for(lambda: stored_events(deployment) == 800, "checkpoints on the new primary", 20)
    service.stop()
    assert SECRET not in service.log


def kafka_failure(settings):
    with closing(connect(KafkaConfig(**settings))) as client, pytest.raises(BrokerError) as caught:
        client.producer()
    return str(caught.value)


def test_kafka_failures_name_their_cause(deploy_on, brokers, pem):
    service = deploy_on(brokers["scram"] | {"password": WRONG_PASSWORD}, {}).start()
    cases = {
        "refused the login": brokers["plain"] | {"password": WRONG_PASSWORD, "client": "confluent"},
        "certificate is not trusted": brokers["scram"] | {"ca_file": pem["stranger.crt"]},
        "`sasl_mechanism`": brokers["scram"] | {"sasl_mechanism": "SCRAM-SHA-256"},
        "`certificate_file`": {"bootstrap": brokers["mutual"]["bootstrap"], "ca_file": pem["ca.crt"]},
    }
    with ThreadPoolExecutor(len(cases)) as pool:  # Each keeps trying for five seconds.
        for cause, message in zip(cases, pool.map(kafka_failure, cases.values()), strict=True):
            assert cause in message
            assert SECRET not in message
    assert service.process.wait(60) == 1
    assert "refused the login" in service.log
    assert SECRET not in service.log
    assert "Traceback" not in service.log


def test_a_wrong_redis_password_is_logged_without_it(deploy_on, brokers, start_tls_redis, client_tls):
    url = f"rediss://svc:{WRONG_PASSWORD}@{start_tls_redis().address}"
    deployment = deploy_on(brokers["open"], {"url": url} | client_tls)
    deployment.send(quotes(10))
    service = deployment.start()
    wait_for(lambda: "the login was refused" in service.log, "the cause", 30)
    assert SECRET not in service.log


def failure_of(**settings):
    connection = connect_redis(RedisConfig(**settings))
    with pytest.raises(StoreUnavailableError) as caught:
        RedisStore(connection, "driftline:key").load()
    assert SECRET not in str(caught.getrepr(style="native"))
    return str(caught.value)


def test_redis_failures_name_their_cause(start_tls_redis, start_redis, client_tls, pem):
    server = start_tls_redis()
    good = {"url": f"rediss://{server.address}"} | LOGIN | client_tls
    assert "certificate is not trusted" in failure_of(**good | {"ca_file": pem["stranger.crt"]})
    assert "certificate is not trusted" in failure_of(**good | {"url": f"rediss://localhost:{server.port}"})
    assert "`certificate_file`" in failure_of(url=good["url"], ca_file=pem["ca.crt"], **LOGIN)
    assert "needs a `password`" in failure_of(url=good["url"], **client_tls)
    # This server quotes the arguments of a command that it doesn't know.
    assert "***" in failure_of(url=start_redis({"rename-command": 'AUTH ""'}).url, password=PASSWORD)


@pytest.mark.parametrize("mode", ["url", "cluster", "sentinels"])
def test_a_redis_that_is_down_fails_a_call_but_not_a_start(mode):
    address = f"{HOST}:{free_port()}"
    settings = {
        "url": {"url": f"redis://{address}"},
        "cluster": {"cluster": (address,)},
        "sentinels": {"sentinels": (address,), "sentinel_master": "main", "sentinel_password": PASSWORD},
    }
    message = failure_of(password=PASSWORD, **settings[mode])
    assert "refused" in message
    assert "<redis." not in message


def test_a_wrong_key_password_is_named(client_tls):
    with pytest.raises(ValueError, match="kafka: can't load the client certificate: `key_password` is wrong"):
        connect(KafkaConfig(**client_tls | {"key_password": WRONG_PASSWORD}))
