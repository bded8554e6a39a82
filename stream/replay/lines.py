"""Predictions as JSON Lines. A long run hands the encoding to a second process, since a thread would share the GIL."""

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import IO

import msgspec

from state.errors import DriftlineError
from stream.blocks import Block
from stream.records import Outputs

encode_lines = msgspec.json.Encoder().encode_lines
START_ENCODER_AFTER = 50_000
HAND_OVER_AFTER = 250_000  # By then it has imported what it needs.
_AT_A_TIME = 512  # So few Structs stay in the CPU's cache until they are encoded.
_ENCODER = "import sys; sys.path[:] = sys.argv[1:]; from stream.replay.lines import serve; serve()"


class LineWriter(ExitStack):
    """The file is complete, and any error in writing it has been raised, only after `finish`."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        self._file, self._given = file, 0
        self._encoder: subprocess.Popen[bytes] | None = None

    def add(self, outputs: Outputs) -> None:
        if not outputs.blocks:
            _write(self._file, encode_lines(outputs.predictions))
            return
        self._given += outputs.prediction_count
        if self._given > START_ENCODER_AFTER and not self._encoder:
            command = [sys.executable, "-c", _ENCODER, *sys.path]
            # In a group of its own it doesn't hear Ctrl-C. It ends with its input, however this process ends.
            self._encoder = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=self._file, process_group=0)
            self.enter_context(self._encoder)
            self.push(self._drop_encoder)
        if self._given > HAND_OVER_AFTER and self._encoder and self._encoder.stdin:
            try:
                _write(self._encoder.stdin, pickle.dumps(outputs.blocks, pickle.HIGHEST_PROTOCOL))
            except BrokenPipeError:
                self.finish()
        else:
            _write_blocks(self._file, outputs.blocks)

    def finish(self) -> None:
        if self._encoder and self._encoder.stdin and self._given > HAND_OVER_AFTER:
            self._encoder.stdin.close()
            if (status := self._encoder.wait()) > 1:
                raise OSError(status, os.strerror(status))
            if status:
                raise DriftlineError(f"the process that writes the predictions ended with status {status}")

    def _drop_encoder(self, error: type[BaseException] | None, *_: object) -> None:
        """After a fault in the input it may finish, so that every line before the fault is written."""
        if self._encoder and (error is KeyboardInterrupt or self._given <= HAND_OVER_AFTER):
            self._encoder.kill()


def serve() -> None:
    """The second process. Its exit status is the number of the error that ended it."""
    try:
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            _write_blocks(sys.stdout.buffer, pickle.load(sys.stdin.buffer))
    except (EOFError, pickle.UnpicklingError):  # The first process was killed.
        sys.exit(1)
    except OSError as error:
        os._exit(error.errno or 1)


def _write_blocks(file: IO[bytes], blocks: Sequence[Block]) -> None:
    _write(file, b"".join([encode_lines(part.messages()) for block in blocks for part in block.parts(_AT_A_TIME)]))


def _write(file: IO[bytes], content: bytes) -> None:
    unwritten = memoryview(content)
    while unwritten:  # An unbuffered write can be partial.
        unwritten = unwritten[file.write(unwritten) :]
    file.flush()
