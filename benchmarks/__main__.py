"""Measure driftline beside its peers, in one run. docs/benchmarks.md describes each measure."""

import argparse
import os
import platform
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.commands import CONTENDERS, OURS
from benchmarks.contender import ROOT
from benchmarks.job import Job
from benchmarks.jobs import JOBS
from benchmarks.learners import print_tables
from benchmarks.measures import backlog, files, library, paced, streamed


def over_kinds_and_keys(measure: Callable[[Bench, Job, int], None], bench: Bench) -> None:
    for job in map(JOBS.__getitem__, bench.options.kinds):
        for keys in dict.fromkeys(min(keys, job.most_keys) for keys in bench.options.keys):
            measure(bench, job, keys)


def sizing(bench: Bench) -> None:
    for kind in bench.options.kinds:
        paced.sizing(bench, JOBS[kind])


HEADLINE: dict[str, Callable[[Bench], None]] = {
    "backlog": backlog.backlog,
    "packed": backlog.packed,
    "delay": paced.delay,
    "workers": backlog.workers,
    "replay": files.replay_formats,
    "parquet": files.parquet,
    "calls": library.calls,
    "keys": streamed.many_keys,
    "compile": files.first_demo,
}
MATRIX: dict[str, Callable[[Bench], None]] = {
    "matrix-run": partial(over_kinds_and_keys, partial(backlog.backlog, names=[*OURS, "quix-in-memory"])),
    "matrix-replay": partial(over_kinds_and_keys, files.replay),
    "matrix-python": partial(over_kinds_and_keys, library.estimators),
}
MEASURES = HEADLINE | MATRIX | {"sizing": sizing, "memory": streamed.memory, "learners": lambda _: print_tables()}
GROUPS = {"headline": [*HEADLINE], "matrix": [*MATRIX]}


def positive(kind: type[int] | type[float], text: str) -> float:
    try:
        if 0 < (number := kind(text)) < float("inf"):
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a {'whole ' * (kind is int)}number above 0")


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, whole, real = parser.add_argument, partial(positive, int), partial(positive, float)
    known = ", ".join([*GROUPS, *MEASURES])
    add("measures", nargs="*", metavar="MEASURE", default=[*GROUPS, "sizing"], help=known)
    add("--contenders", nargs="+", choices=CONTENDERS, metavar="NAME", help=f"only these: {', '.join(CONTENDERS)}")
    add("--kinds", nargs="+", choices=JOBS, default=[*JOBS], help="for the matrix and sizing")
    add("--keys", nargs="+", type=whole, default=[10, 100_000], help="for the matrix")
    add("--repeats", type=whole, default=1, help="turns for each contender")
    add("--scale", type=real, default=1.0, help="multiplies the size of every input")
    add("--seconds", type=real, default=5, help="how long a backlog is timed, if it lasts")
    add("--rates", nargs="+", type=whole, default=paced.RATES, help="events a second while delay is timed")
    add("--delay-seconds", type=whole, default=6, help="how long delay is timed at each rate")
    add("--json", type=Path, metavar="FILE", help="keep every figure here, as it comes")
    add("--peers-python", type=Path, default=ROOT / ".venv/peers/bin/python", help="a Python with Quix Streams")
    options = parser.parse_args(arguments)
    options.measures = [name for given in options.measures for name in GROUPS.get(given, [given])]
    if unknown := [name for name in options.measures if name not in MEASURES]:
        parser.error(f"unknown measure {unknown[0]}; choose from {known}")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"there is no folder {options.json.parent}")
    return options


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Or servers and contenders would outlive the run.
    with Bench(parse_options()) as bench:
        for name in bench.options.measures:
            began = time.perf_counter()
            try:
                MEASURES[name](bench)
            except Exception:  # The other measures are still worth having.
                bench.failed = True
                sys.excepthook(*sys.exc_info())
            print(f"{name} took {time.perf_counter() - began:.0f} s", file=sys.stderr, flush=True)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print(bench.results.table())
    sys.exit(1 if bench.failed else 0)


if __name__ == "__main__":
    main()
