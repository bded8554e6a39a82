"""One worker process: a thread for each pipeline, and a watchdog over them."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from learners.jit import compile_listeners
from stream.allocation import batch_allocation
from stream.config import Config, PipelineConfig
from stream.encodings import connect_for
from stream.kafka.client import connect
from stream.pipelines import pipeline_class
from stream.sequencer.stage import Sequencer
from stream.service.directory import RedisDirectory
from stream.service.loop import Surroundings
from stream.service.metrics import Report, readings_of
from stream.service.redis_connection import connect_redis, key_prefix, task_store
from stream.service.worker import Worker

log = logging.getLogger("driftline")

STAGES = 2
STALLED_AFTER_S = 240
_REPORT_EVERY_S = 1.0
_BACKOFF_S = 0.2


def compile_kernels(pipelines: Sequence[PipelineConfig]) -> None:
    """Before joining a group, whose other members would wait meanwhile."""
    compile_listeners.append(lambda name: log.info("compiling %s, which later starts will skip", name.lstrip("_")))
    for pipeline in pipelines:
        pipeline.definition.require_signing_key()
        pipeline_class(pipeline.definition.kind).warm_up(pipeline.definition.settings())


def stop_on_signal() -> threading.Event:
    """Set by SIGINT or SIGTERM. A second signal ends the process at once, which loses nothing either."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            os._exit(1)
        stop.set()

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    return stop


class _Loop(threading.Thread):
    def __init__(
        self, worker: Worker | Sequencer, number: int, stop: threading.Event, post: Callable[[Report], None]
    ) -> None:
        super().__init__(name=worker.name, daemon=True)
        self._worker, self._number, self._stopping, self._post = worker, number, stop, post
        self.turned_at = time.monotonic()
        self.finished = False

    def run(self) -> None:
        reported_at = 0.0
        try:
            while not (self._stopping.is_set() and self._worker.ready_to_leave()):
                if not self._worker.step():
                    time.sleep(_BACKOFF_S)
                self.turned_at = now = time.monotonic()
                if now - reported_at >= _REPORT_EVERY_S:
                    reported_at = now
                    readings = readings_of(self._worker, self._number, now)
                    self._post(Report((self._number, self.name), now, readings, self._worker.ready))
            self._worker.close()
            self.finished = True
        except Exception:
            # Memory may be half updated, so it is not checkpointed.
            log.exception("%s: failed", self.name)
            self._stopping.set()


def serve(
    config: Config,
    pipelines: Sequence[PipelineConfig],
    number: int,
    stop: threading.Event,
    post: Callable[[Report], None],
) -> bool:
    """Run until `stop` is set. False if a pipeline failed or hung."""
    compile_kernels(pipelines)
    loops = [_Loop(each, number, stop, post) for pipeline in pipelines for each in _stages(config, pipeline)]
    gc.freeze()
    # A commit lets go of the GIL a dozen times, and by default a background job may keep it for 5 ms each time.
    sys.setswitchinterval(0.0005)
    with batch_allocation():
        return _watch(loops)


def _watch(loops: Sequence[_Loop]) -> bool:
    for loop in loops:
        loop.start()
    while running := [loop for loop in loops if loop.is_alive()]:
        running[0].join(0.2)
        for loop in running:
            if time.monotonic() - loop.turned_at > STALLED_AFTER_S:
                log.error("%s: no progress for %d s, so this worker exits", loop.name, STALLED_AFTER_S)
                return False
    return all(loop.finished for loop in loops)


def _stages(config: Config, pipeline: PipelineConfig) -> tuple[Worker, Sequencer]:
    worker = Worker(config, pipeline, _surroundings(config, pipeline))
    return worker, Sequencer(pipeline, _surroundings(config, pipeline), lambda: worker.route)


def _surroundings(config: Config, pipeline: PipelineConfig) -> Surroundings:
    connection = connect_redis(config.redis)
    return Surroundings(
        partial(connect, config.kafka),
        connect_for(config, pipeline),
        partial(task_store, connection, config.redis, pipeline),
        RedisDirectory(connection, key_prefix(config.redis, pipeline)),
        partial(ThreadPoolExecutor, 1),
        time.monotonic,
        time.time,
    )
