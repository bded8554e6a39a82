"""A world with no random faults, in which a test makes things happen by hand."""

import json

from stream.kafka.client import Address
from stream.kafka.placement import partition_of
from stream.task import read_header
from tests.simulation import oracle
from tests.simulation.workloads import SMALL_FORECAST, config_of
from tests.simulation.world import EPOCH_S, World

INPUT = Address("ticks", 0)


def offset_of(checkpoint):
    return read_header(checkpoint.manifest.header).stamp.offset


class Scene(World):
    def __init__(self, partitions=1, topic_settings=None, **settings):
        super().__init__(config_of(SMALL_FORECAST | settings, max_outage_s=20))
        self.broker.create("ticks", partitions, topic_settings)
        self._serial = 0

    @classmethod
    def running(cls, *arguments, **settings):
        """One worker, which has published, checkpointed and taken a snapshot of five ticks."""
        scene = cls(*arguments, **settings)
        scene.tick(5)
        scene.start()
        scene.run(15)
        assert len(scene.predictions) == 5
        return scene

    def tick(self, count=1, symbol="AAA", partition=None, ts=None, keyed=True):
        if partition is None:
            partition = partition_of(symbol.encode(), len(self.broker.logs("ticks")))
        for _ in range(count):
            self._serial += 1
            ts_s = EPOCH_S + (self.now + self._serial / 1000 if ts is None else ts)
            value = json.dumps({"ts": ts_s, "symbol": symbol, "price": 100 + self._serial % 7 / 100}).encode()
            self.produce([("ticks", partition, symbol.encode() if keyed else None, value)])

    def crash_ahead_of_checkpoint(self):
        """Kafka gets three more ticks than Redis and the snapshot have."""
        self.tick(3)
        self.traps["commit", "kafka_reply_lost"] = lambda process: process.kill()
        self.run(1)
        assert not self.processes

    def restart(self, settings=None):
        self.shut_down()
        if settings:
            self.config = config_of(SMALL_FORECAST | settings)
        self.start()
        self.run(15)

    def lose_snapshots(self):
        del self.broker.topics["p.snapshots"]

    @property
    def offsets(self):
        return self.broker.groups[self.pipeline.group].offsets

    @property
    def predictions(self):
        return [json.loads(value) for _, value in oracle.published(self)]

    def goes_on(self):
        """It takes further ticks, and all that it ever did equals an undisturbed run."""
        self.tick(3)
        self.run(15)
        assert not self.stops
        assert oracle.is_drained(self)
        self.shut_down()
        oracle.check(self)

    def has_stopped(self, reason):
        """It publishes nothing more. Returns the cause that it gave."""
        assert {each for each, _ in self.stops} == {reason}
        before = self.predictions
        self.tick(3)
        self.run(5)
        assert self.predictions == before
        return min(self.stops)[1]
