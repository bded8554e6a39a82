"""Apache Kafka as one KRaft node, from jars that Maven fetches once."""

import fcntl
import hashlib
import subprocess
from functools import cached_property
from pathlib import Path

from deploy.stack import install
from deploy.stack.server import HOST, Server, StartFailed, free_port

POM = Path(__file__).with_name("pom.xml")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
CLUSTER_ID = "ZHJpZnRsaW5lLWxvY2FsIQ"
JAVA_OPTIONS = [
    "-Xmx1g",
    "-XX:TieredStopAtLevel=1",  # The optimising compiler would take most of a core for minutes.
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
]


def jar_folder() -> Path:
    """The cached jars of the pom, downloaded if need be."""
    folder = install.cache_folder() / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if folder.is_dir():
        return folder
    install.require("mvn")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            partial = folder.with_suffix(".partial")
            command = ["mvn", "--batch-mode", "--quiet", "-f", str(POM), COPY_JARS, f"-DoutputDirectory={partial}"]
            maven = subprocess.run(command, capture_output=True, text=True, check=False)
            if maven.returncode:
                raise install.Unavailable(f"Maven could not fetch Kafka: {(maven.stdout + maven.stderr)[:600]}")
            partial.rename(folder)
    return folder


class Kafka(Server):
    """A broker that is its own controller.

    `settings` are broker properties. Those that list listeners are added to ours, so a secured listener needs only
    `{"listeners": "SASL_SSL://127.0.0.1:PORT", ...}` and its keys.
    """

    ready_line = ("Kafka Server started",)

    @property
    def bootstrap(self) -> str:
        return self.address

    @cached_property
    def controller_port(self) -> int:
        return free_port()

    @classmethod
    def require(cls) -> None:
        install.require("java")
        jar_folder()

    def prepare(self) -> list[str]:
        config = self.folder / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in self._properties().items()))
        java = ["java", *JAVA_OPTIONS, "-cp", f"{jar_folder()}/*"]
        if not (self.folder / "data" / "meta.properties").exists():
            command = [*java, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", str(config)]
            formatting = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
            if formatting.returncode:
                raise StartFailed(f"Kafka could not format its storage:\n{formatting.stdout}{formatting.stderr}")
        return [*java, "kafka.Kafka", str(config)]

    def _properties(self) -> dict[str, object]:
        controller = f"{HOST}:{self.controller_port}"
        protocols = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
        extra = dict(self.settings)
        extra.setdefault("advertised.listeners", extra.get("listeners"))
        lists = {
            "listeners": [f"PLAINTEXT://{self.address}", f"CONTROLLER://{controller}"],
            "advertised.listeners": [f"PLAINTEXT://{self.address}"],
            "listener.security.protocol.map": ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in protocols)],
        }
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            **extra,
            **{name: ",".join(filter(None, [*ours, extra.get(name)])) for name, ours in lists.items()},
        }
