"""What a running driftline shows of itself, over HTTP and in Redis."""

from urllib.request import ProxyHandler, build_opener

import redis
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.commands import Trial


def _page(trial: Trial, path: str) -> str | None:
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{trial.metrics_port}/{path}", timeout=10) as reply:
            return str(reply.read().decode())
    except OSError:
        return None


def is_ready(trial: Trial) -> bool:
    return _page(trial, "readyz") is not None


def metric(trial: Trial, name: str, **labels: str) -> list[float]:
    families = text_string_to_metric_families(_page(trial, "metrics") or "")
    samples = (sample for family in families for sample in family.samples if sample.name == f"driftline_{name}")
    return [sample.value for sample in samples if labels.items() <= sample.labels.items()]


def checkpoints_written(connection: redis.Redis) -> int:
    """By all partitions: each one's hash numbers its writes."""
    return sum(int(connection.hget(key, "sequence") or 0) for key in connection.scan_iter(_type="hash"))
