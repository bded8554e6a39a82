"""Text for people. Whatever came from an event or a file is shown as text, never as markup or terminal codes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_SHOWN_ENTRIES = 12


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


def outline(summary: dict[str, Any] | list[Any], indent: str) -> Iterator[str]:
    """Plain values on one line, and each nested part below it."""
    entries = list(summary.items()) if isinstance(summary, dict) else [("", value) for value in summary]
    if plain := [f"{name} {spell(value)}".strip() for name, value in entries if not isinstance(value, dict | list)]:
        yield indent + ", ".join(plain)
    nested = [(name, value) for name, value in entries if value and isinstance(value, dict | list)]
    for name, value in nested[:_SHOWN_ENTRIES]:
        lines = list(outline(value, indent + "  " * bool(name)))
        if name and len(lines) == 1:
            yield f"{indent}{name}: {lines[0].strip()}"
        else:
            yield from [f"{indent}{name}:"] * bool(name) + lines
    if len(nested) > _SHOWN_ENTRIES:
        yield f"{indent}and {len(nested) - _SHOWN_ENTRIES:,} more, which --out writes to summary.json"
