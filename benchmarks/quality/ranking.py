"""Hit rate at 10, from a request just before each user's first touch of each item.

python -m benchmarks.quality.ranking DATA_FOLDER [MOVIELENS]
"""

import sys
import time

import numpy as np

from benchmarks.quality.interactions import Log, in_time_order, movielens, movietweetings, retail
from learners.jit import kernel
from learners.recommend.catalog import REQUEST, TOUCH, Catalog, Interactions
from learners.recommend.ranking import Asks, Ranker, RankingSettings
from state.arrays import Bools, Floats, Ints
from state.table import ABSENT

HALF_LIVES_S = (300, 600, 1200, 2400, 3600, 7200, 21_600, 86_400, 259_200, 604_800, 2_592_000, np.inf)


def news(seed: int = 0, reads: int = 60_000, days: int = 10) -> Log:
    """Six stories an hour, each fading over 1 to 6 hours. Readers have no tastes, which suits trending best."""
    random = np.random.default_rng(seed)
    stories = days * 24 * 6
    published, life = random.uniform(0, days * 86_400, stories), random.uniform(3600, 6 * 3600, stories)
    appeal = random.lognormal(0, 1.2, stories)
    story = random.choice(stories, reads, p=appeal / appeal.sum())
    seconds = 1.7e9 + published[story] + random.exponential(life[story])
    return in_time_order(random.integers(0, 5000, reads), story, np.full(reads, np.nan), seconds)


def first_touches(log: Log) -> Log:
    first = np.sort(np.unique(log.user * (log.item.max() + 1) + log.item, return_index=True)[1])
    return Log(log.user[first], log.item[first], log.rating[first], log.ts_us[first])


def measure(log: Log) -> tuple[float, float, float]:
    """Hit rates of the blend and of the ranker's own trending, and CPU microseconds for a request and a touch."""
    size = 2 * len(log.user)
    catalog = Catalog(size, size, 1)
    ranker = Ranker(catalog, RankingSettings())
    scope = catalog.scopes.admit([""] * size)
    user = catalog.users.admit(log.user.repeat(2).astype(str).tolist(), scope)
    item = catalog.items.admit(log.item.repeat(2).astype(str).tolist(), scope)
    asking = np.arange(size) % 2 == 0
    kind, named, target = np.where(asking, REQUEST, TOUCH), np.where(asking, ABSENT, item), np.full(size, ABSENT)
    events = Interactions(kind, scope, user, named, target, np.ones(size), np.full(size, np.nan), log.ts_us.repeat(2))
    starts, none = np.zeros(size + 1, np.int64), np.zeros(0, np.int64)
    began = time.process_time()
    ranked = ranker.run(events, Asks(10 * asking, starts, none, starts, none, np.zeros(size, np.bool_)))
    spent_us = (time.process_time() - began) * 1e6 / len(log.user)
    hits = (ranked.items[asking] == item[asking, None]).any(axis=1)
    return float(hits.mean()), float((ranked.trending_rank[~asking] > 0).mean()), spent_us


@kernel
def _trending_hits(user: Ints, item: Ints, boost: Floats, level: Floats, seen: Bools) -> int:
    hits = 0
    for event in range(len(user)):
        mine, own, ahead = seen[user[event] * len(level) :], level[item[event]], 0
        for other in range(len(level)):
            ahead += (level[other] > own) & ~mine[other]
        hits += own > -np.inf and ahead < 10
        level[item[event]], mine[item[event]] = np.logaddexp(own, boost[event]), True
    return hits


def best_trending(log: Log) -> float:
    """Exact trending over all unseen items, at the half-life that is best in hindsight. Ties count in its favour."""
    users, items, seconds = log.user.max() + 1, log.item.max() + 1, (log.ts_us - log.ts_us[0]) / 1e6
    return max(
        _trending_hits(
            log.user, log.item, seconds * np.log(2) / life, np.full(items, -np.inf), np.zeros(users * items, bool)
        )
        for life in HALF_LIVES_S
    ) / len(log.user)


def main(folder: str, movielens_path: str | None = None) -> None:
    logs = {"MovieLens 100K": movielens(movielens_path)} if movielens_path else {}
    logs |= {"MovieTweetings": movietweetings(folder), "Online Retail": retail(folder), "Simulated news": news()}
    measure(news(reads=10))  # Compiles.
    print("| Data | Blend | Own trending | Best trending in hindsight | µs, request and touch |\n|---|---|---|---|---|")
    for name, log in logs.items():
        touches = first_touches(log)
        blend, trending, spent_us = measure(touches)
        print(f"| {name} | {blend:.4f} | {trending:.4f} | {best_trending(touches):.4f} | {spent_us:.0f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
