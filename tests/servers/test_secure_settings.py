import logging

import pytest

from state.errors import UsageError
from stream.config import KafkaConfig, RedisConfig, load_config
from stream.service.logs import start_logging
from stream.service.redis_connection import connect_redis

SECRET = "hunter2"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('redis.url = "redis://user:hunter2/x@host"', "`url` must be"),
        ('redis.url = "redis://user:hunter2#x@host"', "`url` must be"),
        ('redis.url = "redis://user:[hunter2]@host"', "`url` must be"),
        ('redis.url = "redis://user:hunter2"', "`url` takes only HOST:PORT"),
        ('redis.url = "redis://host?password=hunter2"', "with no options"),
        ('redis.url = "user:hunter2@host"', "`url` must be"),
        ('redis.url = ["redis://:hunter2@host"]', "Expected `str`"),
        ('redis = "redis://:hunter2@host"', "Expected `object`"),
        ('redis.cluster = ["redis://:hunter2@host"]', "`cluster` takes only HOST:PORT"),
        ('redis.sentinels = ["host:1"]', "`sentinel_master` must be set together"),
        ('redis.ca_file = "ca.pem"', "TLS is off"),
        ('redis.pasword = "hunter2"', "Did you mean 'password'"),
        ("redis.password = hunter2", "not valid TOML"),
        ('redis.password = "hunter2', "not valid TOML"),
        ('kafka.bootstrap = "user:hunter2@host:9092"', "`bootstrap` takes only HOST:PORT"),
        ('kafka.sasl_mechanism = "hunter2"', "must be one of"),
        ('kafka.password = "hunter2"', "must be set together"),
    ],
)
def test_a_malformed_setting_is_named_but_not_quoted(tmp_path, line, message):
    path = tmp_path / "config.toml"
    path.write_text(f'{line}\n[pipelines.p]\nkind = "forecast"\nhorizon = 1\n')
    with pytest.raises(UsageError, match=message) as caught:
        load_config(path)
    assert SECRET not in str(caught.getrepr(style="native"))


def test_a_key_pasted_in_place_of_its_path_is_not_quoted():
    with pytest.raises(UsageError, match=r"^redis: can't read `certificate_file`: No such file or directory\.$"):
        connect_redis(RedisConfig(url="rediss://", certificate_file=SECRET))


def test_a_kafka_password_turns_tls_on_unless_it_is_turned_off():
    login = {"username": "user", "password": SECRET}
    configs = [KafkaConfig(), KafkaConfig(tls=True), KafkaConfig(**login), KafkaConfig(tls=False, **login)]
    assert [each.security_protocol for each in configs] == ["PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT"]


def test_a_logged_traceback_hides_secrets(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    start_logging()
    connect_redis(RedisConfig(url=f"redis://:{SECRET}%2F@127.0.0.1"))
    logging.getLogger("driftline").error("failed", exc_info=OSError(f"sent {SECRET}/ in vain"))
    assert "OSError: sent *** in vain" in capsys.readouterr().err
