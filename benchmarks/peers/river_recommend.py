"""River's BiasedMF, which learns each event and then ranks every item that the user hasn't seen."""

from collections import defaultdict

import msgspec
from river.reco import BiasedMF

model = BiasedMF(n_factors=16, seed=0)
items: set[str] = set()
seen: defaultdict[str, set[str]] = defaultdict(set)


def answer(message: bytes) -> bytes:
    event = msgspec.json.decode(message)
    user, item = event["user"], event["item"]
    model.learn_one(user, item, 1.0)
    items.add(item)
    seen[user].add(item)
    return msgspec.json.encode({"user": user, "items": model.rank(user, items - seen[user])[:10]})
