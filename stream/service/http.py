"""The service's one port: `/metrics`, and `/healthz` and `/readyz` for probes."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from prometheus_client import CollectorRegistry, start_http_server

from state.errors import DriftlineError
from stream.config import MetricsConfig
from stream.service.metrics import Board

log = logging.getLogger("driftline")


def serve_http(config: MetricsConfig, board: Board) -> None:
    registry = CollectorRegistry()
    registry.register(board)
    try:
        server, _ = start_http_server(config.port, config.host, registry)
    except OSError as error:
        where = f"{config.host}:{config.port}"
        raise DriftlineError(f"can't serve metrics on {where}: {error.strerror}. Set another [metrics] port.") from None
    metrics: Any = server.get_app()
    probes = {"/healthz": board.why_not_alive, "/readyz": board.why_not_ready}

    def app(environment: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        if (probe := probes.get(environment["PATH_INFO"])) is None:
            page: Iterable[bytes] = metrics(environment, respond)
            return page
        problem = probe()
        respond("503 Service Unavailable" if problem else "200 OK", [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{problem or 'ok'}\n".encode()]

    server.set_app(app)
    log.info("metrics at http://%s:%d/metrics", config.host, server.server_port)
