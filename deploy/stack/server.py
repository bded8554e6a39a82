"""One server process: its folder, its port and its life."""

import fcntl
import os
import random
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

HOST = "127.0.0.1"
START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 30
POLL_S = 0.02
PID_FILE = "server.pid"
# Below the ephemeral range, even with Redis Cluster's bus 10,000 higher, so no client takes a stopped server's port.
PORTS = range(12_000, 22_000)


class StartFailed(RuntimeError):
    """A server is installed but did not come up."""


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port() -> int:
    """A loopback port that nothing listens on."""
    # Not the shared generator: parallel tests that seed it would pick the same ports.
    return next(filter(is_free, random.SystemRandom().sample(PORTS, 100)))


def running_pid(folder: Path) -> int | None:
    """The process serving from this folder. It holds a lock on its pid file, so a reused pid is never returned."""
    try:
        with (folder / PID_FILE).open() as pid_file:
            try:
                fcntl.flock(pid_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(pid_file.read())
    except FileNotFoundError:
        pass
    return None


def end(folder: Path, first_signal: signal.Signals = signal.SIGTERM) -> bool:
    """End the server of this folder, by force if it lingers. Returns whether one was running."""
    pid = running_pid(folder)
    if pid is None:
        return False
    for chosen in (first_signal, signal.SIGKILL):
        os.killpg(pid, chosen)
        deadline = time.monotonic() + STOP_TIMEOUT_S
        while time.monotonic() < deadline:
            if running_pid(folder) is None:
                return True
            time.sleep(POLL_S)
    raise TimeoutError(f"process {pid} of {folder} survived SIGKILL")


class Server(ABC):
    """A server that keeps its data in `folder`, and can be restarted on the same data and port.

    `settings` are the server's own, and override ours. They are read at each start.
    """

    ready_line: ClassVar[tuple[str, ...]]

    def __init__(self, folder: Path | str, port: int | None = None, settings: Mapping[str, Any] | None = None) -> None:
        self.folder = Path(folder).resolve()
        self.port = port or free_port()
        self.settings = dict(settings or {})
        self.log = self.folder / "server.log"
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @classmethod
    @abstractmethod
    def require(cls) -> None:
        """Raise `Unavailable` if this server can't be had on this machine."""

    @abstractmethod
    def prepare(self) -> list[str]:
        """Write the configuration, and return the command that serves it."""

    def start(self) -> Self:
        """Start the server and wait until it is ready."""
        self.require()
        if pid := running_pid(self.folder):
            raise StartFailed(f"process {pid} already serves from {self.folder}")
        if not is_free(self.port):
            raise StartFailed(f"{type(self).__name__} can't start: another program listens on {self.address}")
        self.folder.mkdir(parents=True, exist_ok=True)
        command = self.prepare()
        with self.log.open("ab") as log, (self.folder / PID_FILE).open("w") as pid_file:
            log_start = log.tell()
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,
            )
            pid_file.write(str(self.process.pid))
        try:
            self._wait_until_ready(self.process, log_start)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        """Shut down cleanly. Does nothing if the server isn't running."""
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        """Crash the server with SIGKILL."""
        self._end(signal.SIGKILL)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _end(self, first_signal: signal.Signals) -> None:
        if self.process:
            end(self.folder, first_signal)
            self.process.wait()
            self.process = None

    def _wait_until_ready(self, process: subprocess.Popen[bytes], log_start: int) -> None:
        # The log, unlike a probe of the port, works whatever TLS or passwords the settings ask for.
        deadline = time.monotonic() + START_TIMEOUT_S
        while True:
            exited = process.poll() is not None
            text = self.log.read_bytes()[log_start:].decode(errors="replace")
            if exited or time.monotonic() > deadline:
                cause = f"exited with status {process.returncode}" if exited else "did not get ready in time"
                raise StartFailed(f"{type(self).__name__} {cause}. The end of {self.log}:\n{text[-2000:]}")
            if any(line in text for line in self.ready_line):
                return
            time.sleep(POLL_S)
