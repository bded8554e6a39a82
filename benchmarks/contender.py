"""A contender's process."""

import os
import signal
import subprocess
from pathlib import Path
from typing import Self

from benchmarks.job import Command

ROOT = Path(__file__).resolve().parents[1]


class TrialFailed(RuntimeError):
    """A contender stopped, stalled or gave the wrong number of outputs, so it has no figure."""


class Contender:
    def __init__(self, command: Command, folder: Path) -> None:
        self.log = folder / "contender.log"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, "PYTHONPATH": str(ROOT)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def failure(self, cause: str) -> TrialFailed:
        return TrialFailed(f"{cause}. Its last output:\n{self.log.read_text(errors='replace')[-3000:]}")

    def check_running(self) -> None:
        if self.process.poll() is not None:
            raise self.failure(f"exited with status {self.process.returncode}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
