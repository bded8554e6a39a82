import json
import os
import random
import shutil
import subprocess
import sys
from itertools import pairwise

import pytest
import tomli_w

from state.checkpoint import FORMAT_VERSION
from state.stores.folder import FolderStore
from stream.pipelines import KINDS
from stream.settings import Definition
from stream.task import Task
from tests.state.fixtures.make import EXAMPLES, FOLDER, contents, event_lines, predictions

every_kind = pytest.mark.parametrize("kind", KINDS)


def leaves(value, path=""):
    if not (value and isinstance(value, dict | list)):
        return {path: value}
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for name, each in inner for place, leaf in leaves(each, f"{path}/{name}").items()}


def replay(folder, kind, lines, state="state", hash_seed=0, **changed):
    config = folder / "config.toml"
    config.write_text(tomli_w.dumps({"pipelines": {"p": {"kind": kind} | EXAMPLES[kind].settings | changed}}))
    command = [sys.executable, "-m", "stream", "replay", config, "-", "--state", folder / state]
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    return subprocess.run(command, input=b"\n".join(lines).decode(), env=environment, capture_output=True, text=True)


def refusal(folder, kind, status, **changed):
    """What `replay` says of the state in the folder, having published and changed nothing."""

    def files():
        return {path.name: path.read_bytes() for path in (folder / "state").iterdir() if path.name != "lock"}

    before, result = files(), replay(folder, kind, event_lines(kind)[-5:], **changed)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert "Traceback" not in result.stderr
    assert files() == before
    return result.stderr


@every_kind
def test_a_stored_checkpoint_opens_and_goes_on_as_recorded(kind):
    folder = FOLDER / kind
    assert folder.is_dir(), f"add {kind} to {FOLDER / 'make.py'}, and run it"
    expected = json.loads((folder / "expected.json").read_text())
    task = Task.restore(FolderStore(folder / "state").load(), Definition.of(kind, EXAMPLES[kind].settings))
    assert contents(task) == expected["contents"]
    assert any(map(any, expected["contents"]["keys"].values()))
    recorded = leaves(expected["predictions"])
    found = leaves(predictions(task, (folder / "later.jsonl").read_bytes().splitlines()))
    assert any(isinstance(leaf, float) and leaf for leaf in recorded.values())
    # CPUs differ in the last bits of a float. Times and counts must be exact.
    near = {
        path: pytest.approx(leaf, rel=1e-6, abs=1e-12) if isinstance(leaf, float) else leaf
        for path, leaf in recorded.items()
    }
    assert found == near


@every_kind
def test_new_processes_resume_at_random_points_to_the_same_bytes(tmp_path, kind):
    lines = event_lines(kind)
    cuts = [0, *sorted(random.Random(kind).sample(range(1, len(lines)), 3)), len(lines)]
    whole = replay(tmp_path, kind, lines, state="whole")
    parts = [replay(tmp_path, kind, lines[start:stop], hash_seed=stop) for start, stop in pairwise(cuts)]
    assert [each.stderr for each in (whole, *parts) if each.returncode] == []
    assert whole.stdout
    assert "".join(part.stdout for part in parts).splitlines() == whole.stdout.splitlines()


@every_kind
def test_a_changed_setting_is_refused_by_name(tmp_path, kind):
    shutil.copytree(FOLDER / kind / "state", tmp_path / "state")
    (name,) = change = EXAMPLES[kind].change
    message = refusal(tmp_path, kind, 2, **change)
    assert f"`{name}` is" in message
    assert "give --state a new folder" in message


@pytest.mark.parametrize(
    ("file", "alter", "message"),
    [
        ("manifest", lambda old: old[:9] + (FORMAT_VERSION + 1).to_bytes(2) + old[11:], "upgrade driftline"),
        ("manifest", lambda old: old[: len(old) // 2], "the manifest is damaged"),
        ("manifest", None, "no manifest"),
        ("*.chunk", lambda old: old[:-1] + bytes([old[-1] ^ 1]), "its checksum is wrong"),
        ("*.chunk", None, "is missing"),
    ],
)
def test_newer_or_damaged_state_is_refused(tmp_path, file, alter, message):
    path = min(shutil.copytree(FOLDER / "forecast" / "state", tmp_path / "state").glob(file))
    if alter:
        path.write_bytes(alter(path.read_bytes()))
    else:
        path.unlink()
    assert message in refusal(tmp_path, "forecast", 1)
