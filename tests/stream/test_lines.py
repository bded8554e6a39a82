"""A second process writes the same JSON Lines as the first, and its errors are heard."""

import os

import numpy as np
import pytest

from state.errors import DriftlineError
from stream.blocks import Block, Coded, Numbered, Same, Shares
from stream.pipelines.supervised.messages import Choice
from stream.records import Outputs
from stream.replay import lines

SIZE = 1200


@pytest.fixture(autouse=True)
def hand_over_early(monkeypatch):
    monkeypatch.setattr(lines, "START_ENCODER_AFTER", 0)
    monkeypatch.setattr(lines, "HAND_OVER_AFTER", SIZE)


def batch(seed):
    random = np.random.default_rng(seed)
    codes = random.integers(2, size=SIZE)
    keys = Coded(codes, ["a", 'é"'])
    shares = Shares(Coded(codes, [("x",), ("x", "y")]), codes + 1, random.random((SIZE, 2)))
    heading = Numbered(keys, np.arange(SIZE)), np.arange(SIZE) + seed, keys, [1, "b"] * (SIZE // 2), Same(False)
    return Outputs(blocks=[Block(Choice, SIZE, keys, [*heading, codes > 0, random.normal(size=SIZE), shares])])


def test_the_lines_are_the_same_and_in_order(tmp_path):
    batches = [batch(0), batch(1), Outputs(), batch(2)]
    with (tmp_path / "out").open("wb") as file, lines.LineWriter(file) as writer:
        for outputs in batches:
            writer.add(outputs)
        writer.finish()
    assert (tmp_path / "out").read_bytes() == b"".join(lines.encode_lines(each.predictions) for each in batches)


def test_a_failed_write_is_raised(monkeypatch):
    monkeypatch.setattr(lines, "HAND_OVER_AFTER", 0)
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as file, lines.LineWriter(file) as writer, pytest.raises(BrokenPipeError):
        writer.add(batch(0)) or writer.finish()


def test_a_killed_encoder_fails_the_run(tmp_path):
    with (tmp_path / "out").open("wb") as file, lines.LineWriter(file) as writer:
        writer.add(batch(0))
        writer._encoder.kill()
        with pytest.raises(DriftlineError, match="status -9"):
            writer.add(batch(1)) or writer.finish()
