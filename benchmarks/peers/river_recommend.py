"""River's BiasedMF, which learns each event and then ranks every item that the user hasn't seen.

`python -m benchmarks.peers.river_recommend IN OUT` loops over a file; with `BOOTSTRAP SOURCE TARGET` it runs in Quix
Streams, exactly once, with its model in memory.
"""

import sys
from collections import defaultdict
from pathlib import Path

import msgspec
from river.reco import BiasedMF

from benchmarks.peers import tune_collector

model = BiasedMF(n_factors=16, seed=0)
items: set[str] = set()
seen: defaultdict[str, set[str]] = defaultdict(set)


def step(message: bytes) -> bytes:
    event = msgspec.json.decode(message)
    user, item = event["user"], event["item"]
    model.learn_one(user, item, 1.0)
    items.add(item)
    seen[user].add(item)
    return msgspec.json.encode({"user": user, "items": model.rank(user, items - seen[user])[:10]})


def serve(bootstrap: str, source: str, target: str) -> None:
    from quixstreams import Application

    app = Application(
        bootstrap,
        consumer_group=source,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1,
        loglevel="WARNING",
    )
    frame = app.dataframe(app.topic(source, value_deserializer="bytes"))
    frame.apply(step).to_topic(app.topic(target, value_serializer="bytes"))
    app.run()


if __name__ == "__main__":
    tune_collector()
    if len(sys.argv) > 3:
        serve(*sys.argv[1:])
    else:
        with Path(sys.argv[1]).open("rb") as lines, Path(sys.argv[2]).open("wb") as outputs:
            outputs.writelines(step(line) + b"\n" for line in lines)
