"""`driftline replay`."""

import gc
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from state.errors import DriftlineError, UsageError
from state.stores.folder import FolderStore
from stream.cli.terminal import compile_notice, outline, reading_progress, say
from stream.config import load_config
from stream.files import read_records
from stream.files.lines import check_readable
from stream.replay.folder import OutputFolder
from stream.replay.lines import LineWriter
from stream.replay.run import Replay
from stream.report.request import ReportRequest
from stream.settings import Definition, SettingsChangedError
from stream.task import Stamp, Task


def replay_files(
    config: Path,
    files: list[Path],
    out: Path | None,
    state: Path | None,
    pipeline: str | None,
    report: ReportRequest | None,
    parquet: bool = False,
) -> None:
    definition = load_config(config).pipeline(pipeline).definition
    if state:
        definition.require_signing_key()
    for path in files:
        check_readable(path)
    started = time.perf_counter()
    with ExitStack() as stack:
        stack.enter_context(compile_notice())
        store = stack.enter_context(_claimed(state)) if state else None
        stored = _stored_task(store, definition) if store else None
        task = stored or Task(definition)
        folder = stack.enter_context(OutputFolder(out, files, bool(stored), parquet)) if out else None
        observer = report.observer(task, [config, *files]) if report else None
        printer = stack.enter_context(LineWriter(sys.stdout.buffer))
        replay = Replay(task, folder.publish if folder else printer.add, observer)
        gc.freeze()
        try:
            with reading_progress(files, wanted=bool(out) or not sys.stdout.isatty()) as on_read:
                replay.run(read_records(files, task.definition, on_read, task.pipeline.route), final=store is None)
            printer.finish()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again on exit.
            if store:
                raise DriftlineError("the reader of the predictions left early, so the state was not saved.") from None
            return
        summary = replay.summary()
        if folder:
            folder.finish(summary)
        replay.tally.require_mostly_accepted()
        subject = f"{task.definition.kind} on {', '.join(path.name for path in files)}"
        verdict = report.write(observer, subject, replay.tally) if report and observer else None
        if store:
            # Outputs first: a crash in between repeats them, where the other order would lose them.
            if folder:
                folder.keep()
            elif stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
                os.fsync(sys.stdout.fileno())
            store.save(task.changes())
    tally = replay.tally
    say(
        f"Accepted {tally.accepted:,} events and rejected {tally.rejected.total():,}; made {tally.predictions:,} "
        f"predictions and raised {tally.alarms.total():,} drift alarms, in {time.perf_counter() - started:.1f} s."
    )
    for reason, count in tally.skipped.most_common():
        say(f"  skipped {count:,} as {reason}")
    for reason, _ in tally.rejected.most_common():
        say(f"  rejected {tally.describe(reason)}")
    for line in [f"The results are in {out}."] if out else outline(summary["model"], "  "):
        say(line)
    if report:
        say(f"{verdict} The report is {report.path}.")


@contextmanager
def _claimed(folder: Path) -> Iterator[FolderStore]:
    store = FolderStore(folder)
    try:
        store.claim()
    except OSError as error:
        raise UsageError(f"can't keep state in {folder}: {error.strerror}") from None
    try:
        yield store
    finally:
        store.release()


def _stored_task(store: FolderStore, wanted: Definition) -> Task | None:
    checkpoint = store.load()
    try:
        task = Task.restore(checkpoint, wanted, any_input=True) if checkpoint else None
    except SettingsChangedError as error:
        raise UsageError(f"{error}. Change it back to resume {store.folder}, or give --state a new folder.") from None
    if task:  # An export's place in its topic means nothing among line numbers.
        task.stamp = Stamp(fingerprint=task.stamp.fingerprint, count=task.stamp.count, digest=task.stamp.digest)
    elif any(store.folder.glob("partition-*")):
        raise UsageError(f"{store.folder} holds several partitions: give --state the folder of one.")
    return task
