"""A contender's process, and what Linux says it uses."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parents[1]
STALL_S = 180  # Long enough for a first compile.
Command = list[str | Path]


class TrialFailed(RuntimeError):
    """A contender stopped, stalled or gave the wrong number of outputs, so it has no figure."""


def memory_mb(pid: int, field: str = "VmHWM") -> float:
    """The peak resident size, or with "VmRSS" the present one. `getrusage` would count the parent's peak too."""
    with suppress(OSError):
        if found := re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024 / 1e6
    return 0.0


class Contender:
    def __init__(
        self, command: Command, folder: Path, piped: bool = False, environment: Mapping[str, str] | None = None
    ) -> None:
        self.log = folder / "contender.log"
        self.started_at = time.perf_counter()
        self._peak_mb = 0.0
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, "PYTHONPATH": str(ROOT), **(environment or {})},
                stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
                stdout=subprocess.PIPE if piped else log,
                stderr=log,
                start_new_session=True,
            )

    def _pids(self) -> list[int]:
        pid = self.process.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    def cpu_s(self) -> float:
        """User and system time of all its threads and worker processes."""
        self.check_running()
        stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in self._pids()]
        return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")

    def peak_mb(self) -> float:
        with suppress(OSError):
            self._peak_mb = max(self._peak_mb, sum(map(memory_mb, self._pids())))
        return self._peak_mb

    def finish(self) -> float:
        """Wait for it to succeed, and return the seconds that it lived."""
        while self.process.poll() is None:
            self.peak_mb()
            time.sleep(0.01)
        if self.process.returncode:
            self.check_running()
        return time.perf_counter() - self.started_at

    def wait_until(self, condition: Callable[[], bool], awaited: str) -> None:
        deadline = time.monotonic() + STALL_S
        while not condition():
            self.check_running()
            if time.monotonic() > deadline:
                raise self.failure(f"stalled before {awaited}")
            time.sleep(0.02)

    def failure(self, cause: str) -> TrialFailed:
        return TrialFailed(f"{cause}. Its last output:\n{self.log.read_text(errors='replace')[-3000:]}")

    def check_running(self) -> None:
        if self.process.poll() is not None:
            raise self.failure(f"exited with status {self.process.returncode}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.poll() is None:
            self.peak_mb()
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
