"""Predictions that skip JSON on their way to a table equal those that don't."""

import io
import json
from pathlib import Path

import numpy as np
import polars
import pytest

from state.errors import DriftlineError
from stream.records import Records
from stream.replay import replay_frame
from stream.replay.folder import OutputFolder
from stream.replay.lines import encode_lines
from stream.settings import Definition
from stream.task import Task

BASE = {"label": "y", "features": ["x"], "key": "shop"}
REGRESS = BASE | {"task": "regression", "models": ["ridge"]}
CLASSIFY = BASE | {"task": "classification", "models": ["logistic"]}


def rows(labels, ids=(None,)):
    """Later rows bring new labels and new kinds of id."""
    random = np.random.default_rng(0)
    return [
        {
            "x": random.normal(),
            "shop": f"s{random.integers(3)}",
            "y": labels[random.integers(1 + at * len(labels) // 60)],
            "id": ids[at * len(ids) // 60],
        }
        for at in range(60)
    ]


@pytest.mark.parametrize(
    ("settings", "events"),
    [
        (REGRESS, rows([1.0, 2.5])),
        (REGRESS, rows([1.0, 2.5], [None, 7, "a"])),
        (CLASSIFY, rows(["a", "b", "c", "d"])),
        (CLASSIFY, rows([0, 1, 2.5])),
        (CLASSIFY, rows([[1], [1, 2]])),
    ],
)
@pytest.mark.parametrize("step", [1, 20])
def test_parquet_equals_json_lines_though_columns_widen(tmp_path, settings, events, step):
    task, lines = Task(Definition.of("supervised", settings)), b""
    with OutputFolder(tmp_path, [], staged=False, parquet=True) as folder:
        for start in range(0, len(events), step):
            outputs = task.process(Records.of([json.dumps(row).encode() for row in events[start : start + step]]))
            folder.publish(outputs)
            lines += encode_lines(outputs.predictions)
            assert outputs.prediction_count == len(outputs.predictions) == len(outputs.prediction_keys) == step
        folder.finish({})
    expected = polars.read_ndjson(io.BytesIO(lines), infer_schema_length=None)
    written = polars.read_parquet(tmp_path / "predictions.parquet")
    assert (written.columns, written.to_dicts()) == (expected.columns, expected.to_dicts())
    assert len(list(tmp_path.iterdir())) == 4


def test_classes_with_no_common_type_become_text(tmp_path):
    lines = [json.dumps(row).encode() for row in rows([True, 2])]
    with OutputFolder(tmp_path, [], staged=False, parquet=True) as folder:
        folder.publish(Task(Definition.of("supervised", CLASSIFY)).process(Records.of(lines)))
        folder.finish({})
    assert set(polars.read_parquet(tmp_path / "predictions.parquet")["prediction"]) - {"2"} == {None, "true"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named(tmp_path):
    (tmp_path / "predictions.parquet").symlink_to("/dev/full")
    lines = [json.dumps(row).encode() for row in rows([1.0])]
    outputs = Task(Definition.of("supervised", REGRESS)).process(Records.of(lines))
    with (
        pytest.raises(DriftlineError, match=r"predictions\.parquet.*No space"),
        OutputFolder(tmp_path, [], staged=False, parquet=True) as folder,
    ):
        folder.publish(outputs) or folder.finish({})


def test_pandas_and_polars_give_the_same_predictions():
    pandas = pytest.importorskip("pandas")
    config, events = {"pipelines": {"p": {"kind": "supervised", **CLASSIFY}}}, rows(["a", "b"])
    one, other = (replay_frame(config, make(events)).predictions for make in (pandas.DataFrame, polars.DataFrame))
    assert one.iloc[-1].to_dict() == other.row(-1, named=True)
