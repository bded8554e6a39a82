"""Redis: alone, as a replica, as a Cluster node or as a Sentinel."""

from deploy.stack import install
from deploy.stack.server import HOST, Server


class Redis(Server):
    """`settings` are lines of redis.conf, by directive.

    - A replica: `{"replicaof": "127.0.0.1 PORT"}`.
    - A Cluster node: `{"cluster-enabled": "yes", "cluster-port": free_port()}`.
    - A Sentinel: `{"sentinel monitor": "NAME 127.0.0.1 PORT 1"}`.
    """

    ready_line = ("Ready to accept connections", "Sentinel ID is")

    @property
    def url(self) -> str:
        return f"redis://{self.address}/0"

    @classmethod
    def require(cls) -> None:
        install.require("redis-server")

    def prepare(self) -> list[str]:
        config = self.folder / "redis.conf"
        is_sentinel = "sentinel monitor" in self.settings
        storage = {} if is_sentinel else {"appendonly": "yes"}
        directives = {"bind": HOST, "port": self.port, **storage, **self.settings}
        # A Sentinel keeps what it has learned in its config file.
        if not (is_sentinel and config.exists()):
            config.write_text("".join(f"{name} {value}\n" for name, value in directives.items()))
        return ["redis-server", str(config), *(["--sentinel"] if is_sentinel else [])]
