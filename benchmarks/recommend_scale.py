"""The recommender at size: `python -m benchmarks.recommend_scale [USERS] [ITEMS]`. Linux reports the memory."""

import gc
import resource
import sys
import time

import numpy as np

from stream.allocation import batch_allocation
from stream.records import Records
from stream.settings import Definition
from stream.task import Task

EVENTS_PER_USER = 2
BATCH = 10_000
REQUEST = b'{"ts":%d,"user":%d,"action":"request"}'


@batch_allocation()  # As in the service and in replay.
def main(users: int = 1_000_000, items: int = 100_000) -> None:
    random, task, total = np.random.default_rng(0), Task(Definition.of("recommend", {})), users * EVENTS_PER_USER
    task.pipeline.warm_up(task.definition.settings())
    gc.freeze()
    spent_s = 0.0
    for start in range(0, total, BATCH):
        serial = np.arange(start, start + BATCH)
        # Half the events bring a new user; the rest, and the items, are skewed toward a few.
        who = np.where(serial % 2, (serial // 2 * random.random(BATCH) ** 4).astype(int), serial // 2)
        what = (items * random.random(BATCH) ** 2).astype(int)
        events = zip((1_700_000_000 + serial).tolist(), who.tolist(), what.tolist(), strict=True)
        records = Records.of([b'{"ts":%d,"user":%d,"item":%d}' % event for event in events])
        began = time.process_time()
        task.process(records)
        spent_s += time.process_time() - began
        if start + BATCH in (total // 10, total):
            print(f"{start + BATCH:,} events: {spent_s:.1f} s of CPU")
    delays = []
    for user in (users * random.random(5000) ** 4).astype(int).tolist():
        request = Records.of([REQUEST % (1_700_000_000 + total, user)])
        began = time.perf_counter()
        task.process(request)
        delays.append(1000 * (time.perf_counter() - began))
    print({name: len(table) for name, table in task.pipeline.tables.items()})
    print(
        f"A request, alone in its batch: {np.median(delays):.2f} ms median, {np.percentile(delays, 99):.2f} ms at p99"
    )
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
