"""Packed outputs: one input message's predictions for a key, as one JSON array."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import msgspec
import numpy as np

from stream.records import Outputs, Records

MAX_PACKED_BYTES = 500_000
"""About half of what a topic takes by default."""

_encode = msgspec.json.Encoder().encode
_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode


def packed(outputs: Outputs) -> Iterator[tuple[str, bytes]]:
    """Keys and values. They follow from each input message alone, so no batch boundary can show in them."""
    keys, predictions = outputs.prediction_keys, outputs.predictions
    for start, stop in pairwise([*_starts(outputs), len(keys)]):
        own_keys, own = keys[start:stop], predictions[start:stop]
        by_key: dict[str, list[msgspec.Struct]] = {keys[start]: own}
        if own_keys.count(keys[start]) < len(own):
            by_key = defaultdict(list)
            for key, prediction in zip(own_keys, own, strict=True):
                by_key[key].append(prediction)
        for key, group in by_key.items():
            for value in _arrays(group):
                yield key, value


def _starts(outputs: Outputs) -> Iterator[int]:
    """Where each input message's predictions begin."""
    done, last = 0, None
    for records, positions in outputs.causes:
        firsts = np.flatnonzero(np.diff(positions, prepend=-1))
        for first, position in zip(firsts.tolist(), positions[firsts].tolist(), strict=True):
            # The sequencer gives many messages one offset, and may cut one into several records.
            message = records.offsets[position], records.origins and records.origins[position][:3]
            if message != last:
                last = message
                yield done + first
        done += len(positions)
    assert done == outputs.prediction_count, "a pipeline left out the cause of a prediction"


def _arrays(predictions: Sequence[msgspec.Struct]) -> list[bytes]:
    value, half = _encode(predictions), len(predictions) // 2
    if len(value) <= MAX_PACKED_BYTES or not half:
        return [value]
    return _arrays(predictions[:half]) + _arrays(predictions[half:])


def unpacked(records: Records) -> Records:
    """A record for each output, whether or not these were packed."""
    if not any(value.startswith(b"[") for value in records.values):
        return records
    outputs = (_elements(value) if value.startswith(b"[") else [value] for value in records.values)
    return Records.of([bytes(output) for each in outputs for output in each], records.source)
