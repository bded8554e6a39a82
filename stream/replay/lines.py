"""Predictions as JSON Lines."""

from typing import IO

import msgspec

from stream.records import Outputs

encode_lines = msgspec.json.Encoder().encode_lines
_AT_A_TIME = 512  # So few Structs stay in the CPU's cache until they are encoded.


def write_predictions(file: IO[bytes], outputs: Outputs) -> None:
    parts = (part.messages() for block in outputs.blocks for part in block.parts(_AT_A_TIME))
    unwritten = memoryview(b"".join(map(encode_lines, parts if outputs.blocks else [outputs.predictions])))
    while unwritten:  # Under `python -u` a write can be partial.
        unwritten = unwritten[file.write(unwritten) :]
    file.flush()
