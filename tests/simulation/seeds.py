"""One seed's run: a stormy stretch, a calm one, then the comparison with an undisturbed run."""

from itertools import islice
from unittest.mock import patch

from state import journal
from stream.service import checkpoints, saving
from stream.service.snapshots import read_snapshot
from stream.task import read_header
from tests.simulation import oracle
from tests.simulation.workloads import WORKLOADS, config_of, place
from tests.simulation.world import World

CALL_FAULTS = {
    "crash": 0.004,
    "freeze": 0.006,
    "slow_call": 0.01,
    "kafka_error": 0.004,
    "kafka_reply_lost": 0.004,
    "batch_lost": 0.04,
    "abort": 0.08,
    "commit_delayed": 0.08,
    "slow_fetch": 0.2,
    "late_heartbeat": 0.5,
    "late_job": 0.6,
    "redis_error": 0.04,
    "redis_reply_lost": 0.04,
}
"""The chance of each, wherever it could strike. A seed uses about half of them."""
UPSETS = (
    "rebalance",
    "handover",
    "farewell",
    "erasure",
    "redis_down",
    "redis_full",
    "redis_flushed",
    "redis_rolled_back",
    "retention",
    "retention_past_snapshot",
)
_STORM_S = 32
_CALM_ROUNDS = 200


class Run:
    def __init__(self, seed):
        self.workload = WORKLOADS[seed % len(WORKLOADS)]
        self.world = world = World(config_of(self.workload.settings, max_outage_s=6), seed)
        self._random = random = world.random
        self._partitions, self._workers = random.randint(1, 3), random.randint(1, 3)
        self._events = self.workload.events(random, lambda: world.now)
        self._upsets = [name for name in UPSETS if random.random() < 0.5]
        self._backups = [world.redis.backup()]
        self._calm = False
        world.batch_records, world.round_s = random.choice([3, 10, 1000]), random.choice([1.0, 2.0])
        for topic in world.pipeline.source_topics:
            world.broker.create(topic, self._partitions)

    def play(self):
        """Half of the seeds treat their few rows as a large state: copied over several turns, and put off."""
        if self._random.random() < 0.5:
            return self._play()
        self.world.struck["large_state"] += 1
        with (
            patch.object(journal, "CHUNK_BYTES", 1),
            patch.object(saving, "COPIED_BYTES_PER_S", 1),
            patch.multiple(checkpoints, _CHEAP_BYTES=0, _BYTES_PER_EVENT=self._random.choice([0, 10**6])),
            patch.multiple("stream.service.pacing", _BYTES_PER_S=float("inf")),
        ):
            return self._play()

    def _play(self):
        world, random = self.world, self._random
        self._produce(random.choice([0, 1, 12]))
        world.rates = {fault: rate for fault, rate in CALL_FAULTS.items() if random.random() < 0.5}
        for _ in range(6):
            world.later(random.uniform(0, _STORM_S), lambda: self._produce(random.randint(1, 10)))
        for name in random.choices(self._upsets, k=6) if self._upsets else ():
            world.later(random.uniform(4, _STORM_S), lambda name=name: self._upset(name))
        self._supervise()
        world.run(_STORM_S)
        world.rates, self._calm = {}, True
        world.redis.down = world.redis.full = False
        self._produce(2)
        for _ in range(_CALM_ROUNDS):
            world.run(1)
            if world.stops or (self._is_settled() and not any(process.leaving for process in world.processes)):
                break
        else:
            raise AssertionError("the feed never caught up")
        self._check_stops()
        world.shut_down()
        oracle.check(world, complete=not world.stops)

    def _is_settled(self):
        world = self.world
        group = world.broker.groups[world.pipeline.group]
        owned = [each for process in world.processes for each in process.worker.partitions.values()]
        live = len(owned) == len(world.broker.logs(world.task_topic)) and all(each.live for each in owned)
        current = live and all(each.live.committed == oracle.stamps(world)[each.address] for each in owned)
        return current and group.rebalancing_since is None and oracle.is_drained(world)

    def _check_stops(self):
        """Only the loss of Redis's data together with the log behind the snapshot leaves nothing to restore from."""
        struck = self.world.struck
        doomed = struck["retention_past_snapshot"] and (struck["redis_flushed"] or struck["redis_rolled_back"])
        allowed = {"input_lost", "state_lost"} if doomed else set()
        needless = [stop for stop in self.world.stops if stop[0] not in allowed]
        assert not needless, f"a partition stopped without need: {needless}"

    def _produce(self, count):
        self.world.produce(place(event, self._partitions, self._random) for event in islice(self._events, count))

    def _supervise(self):
        if len(self.world.processes) < self._workers:
            self.world.start()
        live = [each.live for process in self.world.processes for each in process.worker.partitions.values()]
        self.world.struck.update("draft" for each in live if each and each.task.journal.drafting)
        self._backups.append(self.world.redis.backup())
        self.world.later(2, self._supervise)

    def _upset(self, name):
        if not self._calm:
            self.world.struck[name] += 1
            getattr(self, f"_{name}")()

    def _rebalance(self):
        for group in self.world.broker.groups.values():
            group.rebalance(self.world.now)

    def _handover(self):
        if idle := [process for process in self.world.processes if process.idle]:
            self._random.choice(idle).shut_down()

    def _farewell(self):
        for process in self.world.processes[:1]:
            process.leaving = True

    def _erasure(self):
        world = self.world
        if world.pipeline.own_topic("control") in world.broker.topics:
            self._as_operator(world.erase, self._random.choice(self.workload.keys))

    def _as_operator(self, action, *arguments):
        rates, self.world.rates = self.world.rates, {}
        try:
            return action(*arguments)
        finally:
            self.world.rates = rates

    def _outage(self, kind):
        setattr(self.world.redis, kind, True)
        self.world.later(self._random.choice([2, 8, 20]), lambda: setattr(self.world.redis, kind, False))

    def _redis_down(self):
        self._outage("down")

    def _redis_full(self):
        self._outage("full")

    def _redis_flushed(self):
        self.world.redis.flush()

    def _redis_rolled_back(self):
        self.world.redis.hashes = self._random.choice(self._backups)
        self.world.redis.hashes = self.world.redis.backup()

    def _retention(self):
        world = self.world
        self._trim(lambda number: self._as_operator(read_snapshot, world.operator, world.pipeline, number))
        for address, position in world.broker.groups[world.pipeline.sequencer_group].offsets.items():
            world.broker.log(address).trim(position.offset)

    def _retention_past_snapshot(self):
        self._trim(self.world.redis.checkpoint)

    def _trim(self, checkpoint_of):
        for number, log in enumerate(self.world.broker.logs(self.world.task_topic)):
            if checkpoint := checkpoint_of(number):
                log.trim(read_header(checkpoint.manifest.header).stamp.offset)


def simulate(seed):
    """The faults that struck, by name. An AssertionError names the seed."""
    run = Run(seed)
    try:
        run.play()
    except Exception as error:
        again = f"python -m tests.simulation --first {seed} --seeds 1 --verbose"
        raise AssertionError(f"seed {seed} ({run.workload.name}): {error!r}. Repeat it with `{again}`") from error
    return run.world.struck
