"""Processes, their threads and the clocks, all on one real thread.

A thread that is frozen, slow or blocked runs the rest of the world from inside the call that it is stuck in.
"""

from collections import Counter, deque
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from random import Random

from state.errors import DriftlineError
from stream.kafka.client import Address
from stream.sequencer.stage import Sequencer
from stream.service.control import ControlLog, Erasure
from stream.service.loop import Surroundings
from stream.service.worker import Worker
from tests.simulation.broker import Broker
from tests.simulation.clients import Client
from tests.simulation.stores import Directory, Redis, Store

EPOCH_S = 1_800_000_000


class Killed(BaseException):
    """Unwinds a dead process, whose every further call raises it again."""


class Job(Future):
    def __init__(self, queue, work):
        super().__init__()
        self._queue, self.work = queue, work

    def result(self, timeout=None):
        while not self.done():
            self._queue.run_next()
        return super().result()


class Jobs:
    """An executor whose jobs run when the world gets round to them, or when their result is awaited."""

    def __init__(self, process):
        self._process, self.waiting = process, deque()

    def submit(self, function, *arguments):
        self.waiting.append(Job(self, partial(function, *arguments)))
        return self.waiting[-1]

    def run_next(self):
        job = self.waiting.popleft()
        self._process.jobs_running += 1
        try:
            job.set_result(job.work())
        except DriftlineError as error:
            job.set_exception(error)
        finally:
            self._process.jobs_running -= 1


class Process:
    def __init__(self, world, immune=False):
        self.world, self._immune = world, immune
        self.dead, self.leaving, self._silent_since = False, False, None
        self.jobs_running, self._queues, self._busy = 0, [], set()
        self.worker = self.sequencer = None

    def boot(self, config):
        self.worker = Worker(config, config.pipeline(), self._surroundings())
        self.sequencer = Sequencer(config.pipeline(), self._surroundings(), lambda: self.worker.route)

    def _surroundings(self):
        world, connect = self.world, partial(Client, self)
        clocks = (lambda: world.now), (lambda: EPOCH_S + world.now)
        return Surroundings(connect, connect(), partial(Store, self), Directory(self), self._new_queue, *clocks)

    def _new_queue(self):
        self._queues.append(Jobs(self))
        return self._queues[-1]

    @property
    def silent_s(self):
        return 0 if self._silent_since is None else self.world.now - self._silent_since

    @property
    def idle(self):
        return not (self._busy or self.jobs_running or self._silent_since is not None)

    def reach(self, call, fault=None, error=None):
        """The moment before or after a call, at which anything may happen."""
        world = self.world
        if not (self.dead or self._immune):
            if world.traps and (trap := world.traps.pop((call, fault), None)):
                trap(self)
            if world.rates:
                self._suffer(fault, error)
        if self.dead:
            raise Killed

    def _suffer(self, fault, error):
        world = self.world
        if world.strikes("crash"):
            self.kill()
        elif world.strikes("freeze"):
            self.freeze(world.random.choice([1, 6, 14]))
        elif world.strikes("slow_call"):
            world.run(1)
        elif world.strikes(fault):
            raise error(f"injected {fault}")

    def kill(self):
        if not self.dead:
            self.dead, self._silent_since = True, self.world.now
            self.world.processes.remove(self)

    def freeze(self, seconds, meanwhile=None):
        self._silent_since = self.world.now
        if meanwhile:
            meanwhile()
        self.world.run(seconds)
        if not self.dead:
            self._silent_since = None

    def shut_down(self):
        self._busy |= {self.worker, self.sequencer}
        with suppress(Killed):
            self.sequencer.close()
            self.worker.close()
        self.kill()

    def turn(self):
        with suppress(Killed):
            for loop in self.sequencer, self.worker:
                # A loop may wait for a job, which can't end while it is further down this stack.
                if self._silent_since is None and not self.jobs_running and loop not in self._busy:
                    self._busy.add(loop)
                    loop.step()
                    self._busy.remove(loop)
                    self.world.stops.update((error.reason, str(error)) for error in self.stops())
            for queue in self._queues:
                free = self._silent_since is None and not self.jobs_running
                if free and queue.waiting and not self.world.strikes("late_job"):
                    queue.run_next()
        if self.leaving and self.idle and self.worker.ready_to_leave():
            self.shut_down()

    def stops(self):
        return filter(None, [self.sequencer.stopped, *(each.stopped for each in self.worker.partitions.values())])


class World:
    def __init__(self, config, seed=0):
        self.config, self.random, self.now = config, Random(seed), 100.0
        self.broker, self.redis = Broker(lambda: self.now, self.random), Redis()
        self.operator = Client(Process(self, immune=True))
        self.processes, self.stops = [], set()
        self.batch_records, self.round_s = 1000, 1.0
        self.rates, self.struck = {}, Counter()
        self.traps = {}
        """What to do, once, to the next process that reaches a (call, fault)."""
        self.stalled = set()
        """Partitions whose fetches get no answer."""
        self._agenda = []

    @property
    def pipeline(self):
        return self.config.pipeline()

    @property
    def task_topic(self):
        sequenced = self.pipeline.own_topic("sequenced")
        return sequenced if sequenced in self.broker.topics else self.pipeline.topic

    def strikes(self, fault):
        if fault in self.rates and self.random.random() < self.rates[fault]:
            self.struck[fault] += 1
            return True
        return False

    def later(self, seconds, action):
        self._agenda.append((self.now + seconds, action))
        self._agenda.sort(key=lambda entry: entry[0])

    def start(self):
        process = Process(self)
        process.boot(self.config)
        self.processes.append(process)
        return process

    def produce(self, records):
        for topic, partition, key, value in records:
            self.broker.append(Address(topic, partition), key, value)

    def erase(self, key):
        if topic := self.operator.describe(self.task_topic):
            ends = [end for _, end in self.operator.bounds(self.task_topic)]
            ControlLog(self.operator, self.pipeline).append(Erasure(key, topic.id, ends))

    def run(self, seconds):
        until = self.now + seconds
        while self.now < until:
            self.now += self.round_s
            while self._agenda and self._agenda[0][0] <= self.now:
                self._agenda.pop(0)[1]()
            self.broker.expire()
            for process in self.random.sample(self.processes, len(self.processes)):
                process.turn()

    def shut_down(self):
        while self.processes:
            self.processes[0].shut_down()
