"""The default `supervised` pipeline beside its members: `python -m benchmarks.quality.supervised DATA_FOLDER`

The folder holds bikes_hourly.csv.gz, elec2.csv.gz and optionally medpar.csv. Every row is predicted, then learned.
"""

import sys
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import polars
from river import datasets

from stream.records import Records
from stream.settings import Definition
from stream.task import Task

_BIKES = "season yr mnth hr holiday weekday workingday weathersit temp atemp hum windspeed"
_TABLES = {
    "bikes_hourly.csv.gz": ("regression", "cnt", _BIKES),
    "elec2.csv.gz": ("classification", "class", "period nswprice nswdemand vicprice vicdemand transfer"),
    "medpar.csv": ("regression", "los", "hmo white age80 type provnum"),
}
Stream = tuple[str, str, list[dict[str, Any]]]


def streams(folder: Path) -> Iterator[Stream]:
    """A name, a task, and rows whose label is `y`."""

    def rows(pairs: Iterable[tuple[dict[Any, Any], Any]]) -> list[dict[str, Any]]:
        return [{str(name): value for name, value in x.items()} | {"y": y} for x, y in islice(pairs, 20_000)]

    for name, (task, label, features) in _TABLES.items():
        if (folder / name).exists():
            table = polars.read_csv(folder / name, infer_schema_length=None)
            yield name, task, table.select(*features.split(), y=label).to_dicts()
    yield "TrumpApproval", "regression", rows(datasets.TrumpApproval())
    yield "Phishing", "classification", rows(datasets.Phishing())
    yield "FriedmanDrift", "regression", rows(datasets.synth.FriedmanDrift("gra", (7000, 14_000), seed=1))


def measure(stream: Stream, **settings: Any) -> str:
    name, kind, rows = stream
    given = {"task": kind, "label": "y", "features": [field for field in rows[0] if field != "y"]} | settings
    task = Task(Definition.of("supervised", given))
    task.pipeline.warm_up(task.definition.settings())
    records, started = Records.of(list(map(msgspec.json.encode, rows))), time.process_time()
    task.process(records)
    cost_us = 1e6 * (time.process_time() - started) / len(rows)
    summary, figure = task.pipeline.summary(), "rmse" if kind == "regression" else "accuracy"
    others = (each for group in ("models", "shadow", "baselines") for each in summary[group].items())
    listed = ", ".join(f"{model} {scores[figure]:.4g}" for model, scores in others)
    return f"{name}: {figure} {summary[figure]:.4g} at {cost_us:.1f} µs a row ({listed})"


if __name__ == "__main__":
    for each in streams(Path(sys.argv[1])):
        print(measure(each), flush=True)
