"""Text for people. Whatever came from an event or a file is shown as text, never as markup or terminal codes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


def printable(text: object) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def say(message: object) -> None:
    """One line on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def compile_notice() -> Iterator[None]:
    """Say once why a first run is slow."""
    from learners.jit import compile_listeners

    told = False

    def tell(_kernel: str) -> None:
        nonlocal told
        if not told:
            say("Compiling the learners for this machine. Later runs skip this.")
        told = True

    compile_listeners.append(tell)
    try:
        yield
    finally:
        compile_listeners.remove(tell)


@contextmanager
def reading_progress(paths: Sequence[Path], wanted: bool = True) -> Iterator[Callable[[int], object] | None]:
    """A bar on a terminal, advanced by the function that it yields, in bytes."""
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    total = sum(path.stat().st_size for path in paths) if all(path.is_file() for path in paths) else None
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4) as bar:
        task = bar.add_task("Reading", total=total)
        yield lambda step: bar.advance(task, step)


def spell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "-" if value is None else printable(value)
