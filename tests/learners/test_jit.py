import os
import platform
import struct
import subprocess
import sys

import numpy as np
import pytest

from learners.jit import kernel
from learners.kernel_cache import PORTABLE_CPU
from learners.monitoring.scorecard import Scorecard
from learners.ops import NO_SLOT, Memory
from learners.supervised.scores import Scores
from state.arrays import Floats
from state.table import Table

KERNEL = """
from learners.jit import compile_listeners, kernel
from learners_probe import constant

@kernel
def answer(x: float) -> float:
    return constant() + x

compiled = []
compile_listeners.append(compiled.append)
print(answer(0.0), len(compiled))
"""


def test_memory_returns_what_was_served():
    table = Table(4)
    memory, rows = Memory(table, "served", slots=2, width=1), table.admit(["a", "b", "a", "a", "b"])
    values = np.array([[1.0], [2.0], [3.0], [0.0], [0.0]])
    memory.exchange(np.array([False, False, False, True, True]), rows, np.array([0, 0, NO_SLOT, 0, 0]), values)
    assert values[3:, 0].tolist() == [1.0, 2.0]


@kernel
def first(values: Floats) -> float:
    return values[0]


def test_a_kernel_has_one_signature():
    assert first(np.ones(1)) == 1.0
    with pytest.raises(TypeError, match="No matching definition"):
        first(np.ones(1, np.float32))


def run_probe(folder, constant, cache, beside="", **variables):
    """The kernel's answer, and how many kernels were compiled for it."""
    (folder / "probe.py").write_text(beside + KERNEL)
    (folder / "learners_probe.py").write_text(
        f"from learners.jit import helper\nVALUE = {constant}\n@helper\ndef constant():\n    return VALUE\n"
    )
    environment = os.environ | {"DRIFTLINE_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"} | variables
    answer, compiled = subprocess.check_output([sys.executable, "-m", "probe"], cwd=folder, env=environment).split()
    return float(answer), int(compiled)


def test_only_an_edit_to_what_a_kernel_uses_compiles_it_again(tmp_path):
    assert run_probe(tmp_path, 1.0, tmp_path / "cache") == (1.0, 1)
    assert run_probe(tmp_path, 1.0, tmp_path / "cache", beside="UNUSED = 1") == (1.0, 0)
    assert run_probe(tmp_path, 2.0, tmp_path / "cache") == (2.0, 1)


def test_a_damaged_kernel_is_compiled_again(tmp_path):
    run_probe(tmp_path, 1234.5, tmp_path / "cache")
    (path,) = tmp_path.glob("cache/kernels/*")
    whole = path.read_bytes()
    for damaged in (whole.replace(struct.pack("d", 1234.5), struct.pack("d", 1.0)), b""):
        path.write_bytes(damaged)
        assert run_probe(tmp_path, 1234.5, tmp_path / "cache") == (1234.5, int(damaged != whole))


def test_kernels_run_with_nowhere_to_cache(tmp_path):
    assert run_probe(tmp_path, 3.0, tmp_path / "probe.py" / "not a folder") == (3.0, 1)


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="as the image is built")
def test_a_read_only_cache_from_another_cpu_is_used_and_added_to_elsewhere(tmp_path):
    shipped, users = tmp_path / "shipped", {"XDG_CACHE_HOME": str(tmp_path / "own")}
    run_probe(tmp_path, 1.0, shipped, NUMBA_CPU_NAME=PORTABLE_CPU, NUMBA_CPU_FEATURES="")
    (shipped / "kernels").chmod(0o555)
    as_anyone = "import os; os.access = lambda *_: False" if os.getuid() == 0 else ""  # Root may write anywhere.
    assert run_probe(tmp_path, 1.0, shipped, as_anyone, **users) == (1.0, 0)
    assert run_probe(tmp_path, 2.0, shipped, as_anyone, **users) == (2.0, 1)
    assert run_probe(tmp_path, 2.0, shipped, as_anyone, **users) == (2.0, 0)
    assert len(list(shipped.glob("kernels/*"))) == 1
    assert run_probe(tmp_path, 1.0, shipped, NUMBA_CPU_NAME="x86-64", NUMBA_CPU_FEATURES="", **users) == (1.0, 1)


def test_states_that_look_alike_in_two_modules_are_kept_apart():
    table, rows, ones = Table.shared(), np.zeros(1, np.int64), np.ones(1)
    scorecard, scores = Scorecard(table, "card"), Scores(table, {}, classifies=False, report_every=1)
    scorecard.run(rows, ones, ones, ones, ones)
    assert len(scores.run(rows, np.ones((1, 2)))) == scorecard.pooled().labels[0] == 1
