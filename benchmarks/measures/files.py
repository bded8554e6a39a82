"""From a file to a file, timing whole processes."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars

from benchmarks.bench import Bench
from benchmarks.commands import DRIFTLINE, driftline_replay, river_loop
from benchmarks.contender import Command, Contender, TrialFailed
from benchmarks.job import Job
from benchmarks.jobs import JOBS
from benchmarks.jobs.supervised import REGRESSION, linear_rows
from benchmarks.results import RATE, Figure

SMALL_FILE = Figure("s for a small file", 2, "lower")
STEADY_RATE = Figure("events/s without start-up", 0, "higher")
EVENTS = Figure("events", 0)
RMSE = Figure("RMSE", 4)
SMALL_EVENTS, CROWD, LINEAR_ROWS, PARQUET_QUOTES = 1000, 10_000, 4_000_000, 5_000_000


class Rates(NamedTuple):
    small_s: float
    whole: float
    steady: float
    peak_mb: float


def timed(command: Command, folder: Path) -> tuple[float, Contender]:
    with Contender(command, folder) as contender:
        return contender.finish(), contender


def replay_rates(bench: Bench, name: str, job: Job, keys: int, files: dict[Path, int]) -> Rates:
    """`files` are a small one and a large one, with their events."""
    bench.compile(job)
    lives_s = []
    for source, events in files.items():
        with TemporaryDirectory(dir=source.parent) as scratch:
            folder, target = Path(scratch), Path(scratch, "predictions.jsonl")
            ours = [*driftline_replay(job.pipeline(keys), source, folder), "--out", folder]
            seconds, contender = timed(river_loop(job, source, target) if name == "river" else ours, folder)
            with target.open("rb") as lines:
                outputs = sum(block.count(b"\n") for block in iter(partial(lines.read, 1 << 20), b""))
            if not 0 <= events - outputs <= job.open_per_key * keys:
                raise contender.failure(f"gave {outputs:,} outputs for {events:,} events")
        lives_s.append(seconds)
    (few, many), (small_s, large_s) = files.values(), lives_s
    if large_s <= small_s:
        raise TrialFailed("took no longer over the large file than over the small one; raise --scale")
    return Rates(small_s, many / large_s, (many - few) / (large_s - small_s), contender.peak_mb())


def replay(bench: Bench, job: Job = JOBS["forecast"], keys: int = 100) -> None:
    case, shared = f"{job.kind} replay, {keys:,} keys", job.crowd_size if keys >= CROWD else None
    usual = {"driftline": job.size, "river": job.peer_size}
    sizes = {name: max(bench.scaled(shared or size), 2 * SMALL_EVENTS) for name, size in usual.items()}
    events = job.events(max(sizes.values()), keys)
    with bench.attempt(case) as folder:
        for count in {SMALL_EVENTS, *sizes.values()}:
            events.head(count).write_ndjson(folder / f"{count}.jsonl")
        for name in bench.turns(sizes):
            with bench.attempt(name):
                counts = (SMALL_EVENTS, sizes[name])
                rates = replay_rates(bench, name, job, keys, {folder / f"{count}.jsonl": count for count in counts})
                figures = {RATE: rates.whole, STEADY_RATE: rates.steady, SMALL_FILE: rates.small_s, EVENTS: counts[1]}
                bench.results.add(case, name, figures, rates.peak_mb)


def replay_formats(bench: Bench) -> None:
    """`forecast` over JSON Lines, as the River loop, and then from Parquet to Parquet."""
    job, keys = JOBS["forecast"], 100
    replay(bench, job, keys)
    with bench.attempt("replay") as folder:
        job.events(count := bench.scaled(PARQUET_QUOTES), keys).write_parquet(folder / "quotes.parquet")
        ours = driftline_replay(job.pipeline(keys), folder / "quotes.parquet", folder)
        for name in bench.turns(["driftline-parquet"]):
            seconds, contender = timed([*ours, "--out", folder, "--format", "parquet"], folder)
            if (outputs := len(polars.read_parquet(folder / "predictions.parquet", columns=["ready"]))) != count:
                raise contender.failure(f"gave {outputs:,} outputs for {count:,} events")
            bench.results.add(f"forecast replay, {keys} keys", name, {RATE: count / seconds}, contender.peak_mb())


def _write_vowpal_cache(rows: polars.DataFrame, folder: Path) -> Command:
    """The command that reads it."""
    cells = [polars.format(f"{place}:{{}}", name) for place, name in enumerate(rows.drop("y").columns)]
    text = rows.lazy().select(polars.concat_str("y", polars.lit("|"), *cells, separator=" "))
    text.sink_csv(folder / "rows.vw", include_header=False, quote_style="never")
    driver: Command = [sys.executable, "-m", "vowpalwabbit", "--quiet", "--cache_file", folder / "rows.cache"]
    timed([*driver, "--data", folder / "rows.vw", "--noop"], folder)
    (folder / "rows.vw").write_bytes(b"")  # Naming data starts its driver, which then reads the cache instead.
    return [*driver, "--data", folder / "rows.vw"]


def parquet(bench: Bench) -> None:
    """Each reads its own fastest format, made beforehand."""
    case, rows = "supervised linear, file to file", linear_rows(bench.scaled(LINEAR_ROWS))
    pipeline = f'kind = "supervised"\n{REGRESSION}models = ["ridge"]\n'
    with bench.attempt(case) as folder:
        ours = [*driftline_replay(pipeline, folder / "rows.parquet", folder), "--out", folder, "--format", "parquet"]
        rows.head(SMALL_EVENTS).write_parquet(folder / "rows.parquet")
        timed(ours, folder)  # Compiles.
        rows.write_parquet(folder / "rows.parquet", compression="lz4")
        theirs = [*_write_vowpal_cache(rows, folder), "--predictions", folder / "predictions.txt"]
        read_text = partial(polars.read_csv, schema={"prediction": polars.Float64}, has_header=False)
        contenders = {
            "driftline": (ours, folder / "predictions.parquet", partial(polars.read_parquet, columns=["prediction"])),
            "vowpal-wabbit": (theirs, folder / "predictions.txt", read_text),
        }
        for name in bench.turns(contenders):
            command, target, read = contenders[name]
            target.unlink(missing_ok=True)
            seconds, contender = timed(command, folder)
            if len(predictions := read(target)["prediction"]) != len(rows):
                raise contender.failure(f"gave {len(predictions):,} outputs for {len(rows):,} rows")
            error = np.sqrt(np.mean((predictions - rows["y"]).to_numpy() ** 2))
            bench.results.add(case, name, {RATE: len(rows) / seconds, RMSE: error}, contender.peak_mb())


def first_demo(bench: Bench) -> None:
    """What compiling adds: a demo with an empty cache, less the same demo again."""
    for name in bench.turns(["driftline"]):
        with bench.attempt(name) as folder:
            lives = []
            for _ in range(2):
                with Contender([DRIFTLINE, "demo"], folder, environment={"DRIFTLINE_CACHE": str(folder)}) as demo:
                    lives.append((demo.finish(), demo.peak_mb()))
            (first_s, peak_mb), (second_s, _) = lives
            figures = {Figure("s compiling", 1): first_s - second_s, Figure("s in all", 1): first_s}
            bench.results.add("first demo", name, figures, peak_mb)
