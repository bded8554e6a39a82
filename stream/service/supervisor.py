"""`driftline run`: one `/metrics` port, and worker processes that are started again when they die."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from multiprocessing.connection import Connection, wait

from state.errors import DriftlineError
from stream.config import Config, PipelineConfig
from stream.encodings import connect_for
from stream.operations.preflight import check_settings
from stream.service.http import serve_http
from stream.service.logs import start_logging
from stream.service.metrics import Board, Report
from stream.service.process import STAGES, compile_kernels, serve, stop_on_signal

log = logging.getLogger("driftline")

_RESTART_AFTER_S = 1.0


def run_service(config: Config, pipelines: Sequence[PipelineConfig], workers: int) -> None:
    start_logging(config.logs.format)
    stop = stop_on_signal()
    for pipeline in pipelines:
        with closing(connect_for(config, pipeline)) as client:
            client.describe(pipeline.topic)  # A wrong address should fail now, not be retried for ever.
            check_settings(config, pipeline)
    board = Board(loops=workers * len(pipelines) * STAGES)
    serve_http(config.metrics, board)
    if workers > 1:
        compile_kernels(pipelines)
        _supervise(config, pipelines, workers, stop, board)
    elif not serve(config, pipelines, 0, stop, board.post):
        raise DriftlineError("the worker failed: see the log above. Starting it again loses nothing.")
    log.info("stopped")


def _supervise(
    config: Config, pipelines: Sequence[PipelineConfig], workers: int, stop: threading.Event, board: Board
) -> None:
    context = multiprocessing.get_context("spawn")  # The Kafka client is not safe to fork.
    children: dict[Connection, tuple[int, multiprocessing.process.BaseProcess]] = {}
    start_at = dict.fromkeys(range(workers), 0.0)
    while not stop.is_set():
        for number in [number for number, due in start_at.items() if due <= time.monotonic()]:
            del start_at[number]
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=_child, args=(config, pipelines, number, theirs))
            process.start()
            theirs.close()
            children[ours] = number, process
            log.info("worker %d has process id %s", number, process.pid)
        ready = wait(list(children), 0.2)
        for pipe in [pipe for pipe in children if pipe in ready]:
            try:
                board.post(pipe.recv())
            except (EOFError, OSError):
                number, dead = children.pop(pipe)
                dead.join()
                board.forget(number)
                log.error("worker %d ended with status %s, and will be started again", number, dead.exitcode)
                start_at[number] = time.monotonic() + _RESTART_AFTER_S
    for _, child in children.values():
        child.terminate()
    for _, child in children.values():
        child.join()


def _child(config: Config, pipelines: Sequence[PipelineConfig], number: int, pipe: Connection) -> None:
    start_logging(config.logs.format)
    # A signal may reach the whole process group and then be passed on too, so only the parent counts a second one.
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    sending = threading.Lock()

    def post(report: Report) -> None:
        with sending:
            pipe.send(report)

    sys.exit(0 if serve(config, pipelines, number, stop, post) else 1)


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
