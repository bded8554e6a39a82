"""Strike a live service with faults on real servers, then check that its feed and its state show none of them.

The seed fixes the events and the order of the faults. Where each one lands depends on timing.
"""

import argparse
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import NamedTuple

from stream.config import KafkaConfig
from stream.kafka import tools
from stream.kafka.client import Address, connect
from stream.records import Records
from stream.service.route import task_topic
from tests.servers.audit import audit
from tests.servers.faults import SHARES, Faults, Servers
from tests.servers.harness import quotes, wait_for

_BATCH_EVERY_S = 0.05
_BURST = 5
_USUAL_FAULT_S = 3


class Workload(NamedTuple):
    settings: dict
    events: Callable
    """`events(count, seed=, first=)` makes records."""


WORKLOADS = {"forecast": Workload({"kind": "forecast", "horizon": 5}, partial(quotes, symbols=50))}


def schedule(count, random):
    """Every kind once, and then each by its share."""
    more = [fault for fault, share in SHARES.items() for _ in range(share - 1)]
    random.shuffle(more)
    chosen = list(islice(cycle([*SHARES, *more]), count))
    random.shuffle(chosen)
    return chosen


class _Flow:
    """Events for as long as faults strike: a steady trickle, and bursts while fewer than `owed` have gone."""

    def __init__(self, events, batch):
        self._events, self._batch = events, batch
        self.sent = self.owed = 0
        self.calm = threading.Event()

    def _batches(self):
        while not self.calm.wait(_BATCH_EVERY_S):
            end = self.sent + self._batch * (_BURST if self.sent < self.owed else 1)
            firsts = range(self.sent, end, self._batch)
            yield Records.of([event for first in firsts for event in self._events(self._batch, first=first)])
            self.sent = end

    def run(self, deployment, kafka):
        with closing(connect(kafka)) as client:
            sum(tools.feed(client, deployment.pipeline, self._batches(), deployment.partitions))

    def owe(self, count):
        """Settle the last debt first, which spreads the events over the faults on a machine of any speed."""
        wait_for(lambda: self.sent >= self.owed, "the events to be sent")
        self.owed = count


def _wait_until_read(client, group, topic):
    ends = {Address(topic, number): end for number, (_, end) in enumerate(client.bounds(topic))}
    with closing(client.reader(list(ends), group)) as reader:

        def read():
            return all((at := reader.committed(address)) and at.offset >= end for address, end in ends.items())

        wait_for(read, f"{group} to reach the end of {topic}")


def soak(servers, faults, events, seed, workload=WORKLOADS["forecast"], sequenced=False, client="kafka-python"):
    """Run `faults`, in order, over at least so many events. Returns the audit."""
    random, started = Random(seed), time.monotonic()
    settings = workload.settings | ({"merge": True} if sequenced else {})
    with closing(servers.deploy(client, **settings)) as deployment, ThreadPoolExecutor(1) as background:
        pipeline, direct = deployment.pipeline, KafkaConfig(bootstrap=servers.kafka.bootstrap, client=client)
        batch = max(1, round(events * _BATCH_EVERY_S / (_USUAL_FAULT_S * len(faults))))
        flow = _Flow(partial(workload.events, seed=seed), batch)
        feeding = background.submit(flow.run, deployment, direct)
        try:
            striker = Faults(servers, deployment, random)
            for number, fault in enumerate(faults, 1):
                flow.owe(events * number // len(faults))
                striker.wait_for_commits()
                time.sleep(random.uniform(0, 0.2))
                print(f"{time.monotonic() - started:5.0f} s  fault {number}: {fault.__name__}", flush=True)
                fault(striker)
            flow.owe(events)
            striker.wait_for_commits()
        finally:
            flow.calm.set()
            feeding.result()
        sequenced = deployment.client.describe(task_topic(pipeline, True)) is not None
        if sequenced:
            _wait_until_read(deployment.client, pipeline.sequencer_group, pipeline.topic)
        _wait_until_read(deployment.client, pipeline.group, task_topic(pipeline, sequenced))
        striker.retire()
        result = audit(deployment, sequenced)
        if result.events != flow.sent:
            result.differences.append(f"the count of events, of which {flow.sent} were sent")
        result.differences += [line for one in deployment.services for line in one.log.splitlines() if _alarming(line)]
        return result


def _alarming(line):
    return " stopped (" in line or line.startswith("Traceback")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.servers.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=Random().randrange(1 << 32))
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--events", type=int, default=1_000_000, help="at least this many")
    parser.add_argument("--sequenced", action="store_true", help="pass the events through the sequencer")
    parser.add_argument("--kind", choices=WORKLOADS, default="forecast")
    parser.add_argument("--client", default=KafkaConfig().client)
    options = parser.parse_args()
    if options.faults < 1:
        parser.error("--faults must be at least 1")
    folder, faults = Path(tempfile.mkdtemp(prefix="driftline-soak-")), schedule(options.faults, Random(options.seed))
    print(f"Seed {options.seed}. Logs are in {folder}, which is kept if the run fails.", flush=True)
    with Servers(folder) as servers:
        workload = WORKLOADS[options.kind]
        result = soak(servers, faults, options.events, options.seed, workload, options.sequenced, options.client)
    print(", ".join(f"{count} {name}" for name, count in Counter(fault.__name__ for fault in faults).most_common()))
    print(f"{len(faults)} faults, {result.events:,} events, {result.outputs:,} outputs: ", end="")
    print(f"{result.lost} lost, {result.duplicated} duplicated.")
    if not result.clean:
        sys.exit(f"Seed {options.seed} differs from an undisturbed run: " + "; ".join(result.differences))
    print("The feed, and the final state in Redis, equal an undisturbed run's.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
