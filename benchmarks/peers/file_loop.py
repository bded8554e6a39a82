"""A River peer over a JSON Lines file: `python -m benchmarks.peers.file_loop PEER IN OUT`."""

import sys
from importlib import import_module
from itertools import chain
from pathlib import Path

from benchmarks.peers import tune_collector

if __name__ == "__main__":
    peer = import_module(sys.argv[1])
    tune_collector()
    with Path(sys.argv[2]).open("rb") as lines, Path(sys.argv[3]).open("wb") as target:
        outputs = chain.from_iterable(map(peer.answers, lines)) if hasattr(peer, "answers") else map(peer.answer, lines)
        target.writelines(output + b"\n" for output in outputs)
