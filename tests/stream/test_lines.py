"""JSON Lines are the same bytes, whichever library writes them."""

import io
import threading

import msgspec
import numpy as np
import pytest

from stream.blocks import Block, Coded, Numbered, Same
from stream.records import Outputs
from stream.replay import columns, lines

SIZE = 2000
TEXTS = [*map(chr, range(256)), "\u2028", "\U0001f600", 'a "b" \\', None]


class Message(msgspec.Struct):
    value: object


def doubles(largest):
    bits = np.random.default_rng(0).integers(0, 2**64, 20 * SIZE, np.uint64).view(np.float64)
    scales = 10.0 ** np.arange(-8, 16)
    return np.concatenate([[np.nan, -0.0, 5e-324], scales, -1.5 * scales, bits[np.abs(bits) < largest]])[:SIZE]


def coded(values):
    return Coded(np.arange(SIZE) % len(values), values)


@pytest.mark.parametrize(
    ("column", "by_polars"),
    [
        (doubles(1e16), True),
        (doubles(np.inf), False),
        (np.arange(SIZE) * -(2**50), True),
        (np.arange(SIZE) % 3 == 0, True),
        (coded(TEXTS), True),
        (Numbered(coded(TEXTS[:-1]), np.arange(SIZE)), True),
        (Same(None), True),
        (Same(False), True),
        ([1, -(2**63)] * (SIZE // 2), True),
        ([1, 2**63] * (SIZE // 2), False),
        (coded([10, "5s"]), False),
        (coded([1, 2.5]), False),
    ],
)
def test_both_encoders_agree(monkeypatch, column, by_polars):
    frames, make = [], columns.polars_frame
    monkeypatch.setattr(columns, "polars_frame", lambda block: frames.append(block) or make(block))
    monkeypatch.setattr(lines, "_BEFORE_POLARS", 0)
    outputs = Outputs(blocks=[Block(Message, SIZE, Same(""), [column])])
    with lines.LineWriter(file := io.BytesIO()) as writer:
        writer.add(outputs)
        writer.finish()
    assert file.getvalue() == lines.encode_lines(outputs.predictions)
    assert bool(frames) == by_polars


def test_a_failed_write_is_raised(monkeypatch):
    monkeypatch.setattr(lines, "_BEFORE_POLARS", 0)
    with lines.LineWriter(file := io.BytesIO()) as writer:
        file.close()
        outputs = Outputs(blocks=[Block(Message, SIZE, Same(""), [Same(1)])])
        with pytest.raises(ValueError, match="closed file"):
            writer.add(outputs) or writer.finish()


def test_a_pipe_is_written_where_ctrl_c_can_end_the_wait(monkeypatch):
    writers = []

    class Pipe(io.RawIOBase):
        def write(self, content):
            writers.append(threading.current_thread())
            return len(content)

    monkeypatch.setattr(lines, "_BEFORE_POLARS", 0)
    with lines.LineWriter(Pipe()) as writer:
        writer.add(Outputs(blocks=[Block(Message, SIZE, Same(""), [Same(1)])]))
    assert writers == [threading.current_thread()]
