"""A list of ten after each view in a simulated shop. The keys are its users."""

import numpy as np
import polars

from benchmarks.job import START_US, Job, draw_keys, named

DEPARTMENTS, ITEMS_PER_DEPARTMENT = 6, 500
LOYALTY = 0.9


def views(count: int, keys: int) -> polars.DataFrame:
    """Each user mostly keeps to one department, and to its popular items."""
    random = np.random.default_rng(1)
    users = draw_keys(random, count, keys)
    departments = np.where(random.random(count) < LOYALTY, users, random.integers(DEPARTMENTS, size=count))
    popularity = 1 / np.arange(3, 3 + ITEMS_PER_DEPARTMENT)
    ranks = random.choice(ITEMS_PER_DEPARTMENT, count, p=popularity / popularity.sum())
    items = departments % DEPARTMENTS * ITEMS_PER_DEPARTMENT + ranks
    times = START_US + 1_000_000 * np.arange(count)
    return polars.DataFrame({"ts": times, "user": named("u", users), "item": named("p", items)})


JOB = Job(kind="recommend", events=views, key="user", settings=lambda _: "", size=200_000, peer_size=2500)
