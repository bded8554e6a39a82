"""A state too large to copy in one turn, or to write at every interval."""

import pytest

from state import checkpoint, journal
from stream.config import parse_config
from stream.service import checkpoints, saving
from tests.simulation import oracle
from tests.simulation.scene import Scene, offset_of
from tests.simulation.workloads import SMALL_FORECAST

SYMBOLS = [f"S{number}" for number in range(6)]


@pytest.fixture
def scene(monkeypatch):
    """Every turn copies one row, and no checkpoint is worth its cost."""
    scene = Scene.running()
    monkeypatch.setattr(journal, "CHUNK_BYTES", 1)
    monkeypatch.setattr(saving, "COPIED_BYTES_PER_S", 1)
    monkeypatch.setattr(checkpoints, "_CHEAP_BYTES", 0)
    monkeypatch.setattr(checkpoints, "_BYTES_PER_EVENT", 0)
    for symbol in SYMBOLS:
        scene.tick(1, symbol)
    return scene


def journal_of(scene):
    return scene.processes[0].worker.partitions[0].live.task.journal


def test_a_key_erased_during_a_draft_is_in_no_chunk(scene):
    while not journal_of(scene).drafting_changes:
        scene.run(1)
    scene.run(2)
    scene.erase("S0")
    scene.run(40)
    assert not any(b"\xa2S0" in checkpoint.unseal(chunk, "") for chunk in scene.redis.checkpoint(0).chunks)
    scene.goes_on()


def test_a_leaving_worker_saves_while_it_still_serves(scene):
    scene.run(1)
    (process,) = scene.processes
    assert not process.worker.ready_to_leave()
    scene.tick()
    while not process.worker.ready_to_leave():
        scene.run(1)
    assert offset_of(scene.redis.checkpoint(0)) == len(scene.predictions) == 12
    scene.shut_down()
    oracle.check(scene)


def test_a_costly_checkpoint_is_put_off_within_a_bound_and_an_emptied_redis_is_still_found(scene):
    scene.shut_down()
    scene.config = parse_config({"redis": {"checkpoint_every_s": 4}, "pipelines": {"p": SMALL_FORECAST}})
    scene.restart()
    scene.tick()
    scene.run(20)
    assert offset_of(scene.redis.checkpoint(0)) == 11
    scene.run(30)
    assert offset_of(scene.redis.checkpoint(0)) == 12
    scene.tick()
    scene.redis.flush()
    scene.run(25)
    assert offset_of(scene.redis.checkpoint(0)) == 13
