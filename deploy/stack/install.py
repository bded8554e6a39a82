"""Find the programs that the servers need, and install the missing ones where we have the right to."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

DEBIAN_PACKAGES = {
    "java": "default-jre-headless",
    "mvn": "maven",
    "redis-server": "redis-server",
    "prometheus": "prometheus",
}
HOMEBREW_PACKAGES = {"java": "openjdk", "mvn": "maven", "redis-server": "redis", "prometheus": "prometheus"}
APT_SCRIPT = Path(__file__).with_name("apt-install.sh")


class Unavailable(RuntimeError):
    """A server can't be had on this machine. The message says what would get it."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "driftline"


def missing(programs: Iterable[str]) -> list[str]:
    return [program for program in programs if not shutil.which(program)]


def apt_command(programs: list[str]) -> list[str]:
    return ["sh", str(APT_SCRIPT), *(DEBIAN_PACKAGES[program] for program in programs)]


def require(*programs: str) -> None:
    """Raise `Unavailable`, naming the one command to run, unless all these programs are on the PATH."""
    absent = missing(programs)
    if not absent:
        return
    if shutil.which("apt-get"):
        advice = "Run: sudo " + shlex.join(apt_command(absent))
    elif sys.platform == "darwin":
        advice = "Run: brew install " + " ".join(HOMEBREW_PACKAGES[program] for program in absent)
    else:
        advice = "Install with your system's package manager (Java must be 17 or newer)."
    raise Unavailable(f"Not installed: {', '.join(absent)}. {advice}")


def install_programs() -> None:
    """Install what is missing with apt, as root or where sudo asks for no password."""
    absent = missing(DEBIAN_PACKAGES)
    if absent and shutil.which("apt-get"):
        if os.geteuid() == 0:
            subprocess.run(apt_command(absent), check=False)
        elif shutil.which("sudo"):
            subprocess.run(["sudo", "--non-interactive", *apt_command(absent)], check=False)
    require(*DEBIAN_PACKAGES)
