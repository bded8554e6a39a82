"""Install, start and stop a local Kafka, Redis and Prometheus."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

from deploy.stack import HOST, Kafka, Prometheus, Redis, Server, StartFailed, Unavailable
from deploy.stack.install import install_programs
from deploy.stack.server import end, running_pid

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / ".stack"


def install() -> None:
    install_programs()
    Kafka.require()


def make_ignored_folder(folder: Path) -> None:
    if not folder.exists():
        folder.mkdir(parents=True)
        (folder / ".gitignore").write_text("*\n")


def up(servers: list[Server]) -> None:
    """Start those that aren't running. If one fails, those just started are stopped again."""
    install()
    with ExitStack() as started:
        for server in servers:
            if pid := running_pid(server.folder):
                print(f"{type(server).__name__:<11} already running as process {pid}")
            else:
                started.enter_context(server)
                print(f"{type(server).__name__:<11} {server.address:<16} data and log in {server.folder}")
        started.pop_all()


def down(servers: list[Server]) -> None:
    for server in reversed(servers):
        print(f"{type(server).__name__:<11} {'stopped; its data is kept' if end(server.folder) else 'not running'}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m deploy.stack", description=__doc__)
    parser.add_argument("action", choices=["up", "down", "install"])
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="where data and logs are kept")
    parser.add_argument("--kafka-port", type=int, default=9092)
    parser.add_argument("--redis-port", type=int, default=6379)
    parser.add_argument("--prometheus-port", type=int, default=9090)
    parser.add_argument("--metrics-port", type=int, default=9464, help="driftline's port, which Prometheus scrapes")
    options = parser.parse_args()
    scraping = Prometheus.scraping(f"{HOST}:{options.metrics_port}")
    servers = [
        Kafka(options.folder / "kafka", options.kafka_port),
        Redis(options.folder / "redis", options.redis_port),
        Prometheus(options.folder / "prometheus", options.prometheus_port, scraping),
    ]
    try:
        if options.action == "up":
            make_ignored_folder(options.folder)
            up(servers)
        elif options.action == "down":
            down(servers)
        else:
            install()
    except (Unavailable, StartFailed) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
