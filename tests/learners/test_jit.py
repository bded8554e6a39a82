import os
import subprocess
import sys

import numpy as np
import pytest

from learners.monitoring.scorecard import Scorecard
from learners.ops import NO_SLOT, Memory, _exchange
from learners.supervised.scores import Scores
from state.table import Table

KERNEL = """
from learners.jit import kernel
from learners_probe import constant

@kernel
def answer(x: float) -> float:
    return constant() + x
"""


def test_memory_returns_what_was_served():
    table = Table(4)
    memory, rows = Memory(table, "served", slots=2, width=1), table.admit(["a", "b", "a", "a", "b"])
    values = np.array([[1.0], [2.0], [3.0], [0.0], [0.0]])
    memory.exchange(np.array([False, False, False, True, True]), rows, np.array([0, 0, NO_SLOT, 0, 0]), values)
    assert values[3:, 0].tolist() == [1.0, 2.0]


def test_a_kernel_has_one_signature():
    flags, rows = np.zeros(1, bool), np.zeros(1, np.int64)
    with pytest.raises(TypeError, match="No matching definition"):
        _exchange(np.zeros((1, 1, 1), np.float32), flags, rows, rows, np.zeros((1, 1)))


def run_probe(folder, constant, cache):
    (folder / "probe.py").write_text(KERNEL)
    (folder / "learners_probe.py").write_text(
        f"from learners.jit import helper\n@helper\ndef constant():\n    return {constant}\n"
    )
    environment = os.environ | {"DRIFTLINE_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", "import probe; print(probe.answer(0.0))"]
    return float(subprocess.check_output(command, cwd=folder, env=environment))


def test_an_edit_to_a_helper_in_another_file_is_not_hidden_by_the_cache(tmp_path):
    assert run_probe(tmp_path, 1.0, tmp_path / "cache") == 1.0
    assert list(tmp_path.glob("cache/**/*.nbc"))
    assert run_probe(tmp_path, 2.0, tmp_path / "cache") == 2.0


def test_kernels_run_with_nowhere_to_cache(tmp_path):
    assert run_probe(tmp_path, 3.0, tmp_path / "probe.py" / "not a folder") == 3.0


def test_states_that_look_alike_in_two_modules_are_kept_apart():
    table, rows, ones = Table.shared(), np.zeros(1, np.int64), np.ones(1)
    scorecard, scores = Scorecard(table, "card"), Scores(table, {}, classifies=False, report_every=1)
    scorecard.run(rows, ones, ones, ones, ones)
    assert len(scores.run(rows, np.ones((1, 2)))) == scorecard.pooled().labels[0] == 1
