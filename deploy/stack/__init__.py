"""Real Kafka, Redis and Prometheus on loopback, without Docker, for `make up`, tests and benchmarks."""

from deploy.stack.install import Unavailable
from deploy.stack.kafka import Kafka
from deploy.stack.prometheus import Prometheus
from deploy.stack.redis import Redis
from deploy.stack.server import HOST, Server, StartFailed, free_port

__all__ = ["HOST", "Kafka", "Prometheus", "Redis", "Server", "StartFailed", "Unavailable", "free_port"]
