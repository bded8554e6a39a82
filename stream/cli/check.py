"""`driftline check`."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from state.errors import DriftlineError, UsageError
from stream.cli.suggest import suggestion_for
from stream.cli.terminal import printable
from stream.config import Config, PipelineConfig, load_config
from stream.files import read_records
from stream.files.lines import check_readable
from stream.files.unpack import read_chunks
from stream.records import Outputs, Records
from stream.replay.tally import Tally
from stream.settings import Definition
from stream.task import Task

_SHOWN_EVENTS = 5
_HEAD_BYTES = 1 << 16


def check_input(path: Path, file: Path | None, name: str | None, count: int) -> None:
    config = load_config(path)
    pipelines = [config.pipeline(name)] if name or file else list(config.pipelines.values())
    _show(f"{path} is valid.")
    wired = [] if file else [pipeline for pipeline in pipelines if pipeline.wiring.topic]
    kafka_problems, redis_problems = _examine_servers(config, wired) if wired else (0, 0)
    for pipeline in pipelines:
        _show(f"Pipeline {pipeline.name}: {pipeline.definition.kind} {_json(pipeline.definition.given)}")
        if file:
            _examine_file(pipeline, file, count)
        elif pipeline not in wired:
            _not_examined("it has no `topic`")
        elif kafka_problems:
            _not_examined("see the problem with Kafka above")
        else:
            _examine_topic(config, pipeline, count)
    if problems := kafka_problems + redis_problems:
        raise DriftlineError(f"the config is valid, but its servers are not ready: {problems} problem(s) above.")


def _examine_servers(config: Config, pipelines: list[PipelineConfig]) -> tuple[int, int]:
    """The number of problems with Kafka, and with Redis."""
    from stream.operations.inspection import Finding, inspect_kafka, inspect_redis

    def problems_in(findings: Iterable[Finding]) -> int:
        problems = 0
        for level, text in findings:
            _show(f"  {level:8} {text}")
            problems += level == "problem"
        return problems

    return problems_in(inspect_kafka(config, pipelines)), problems_in(inspect_redis(config, pipelines[0]))


def _not_examined(why: object) -> None:
    _show(f"Its messages were not checked: {why}")
    _show("To check a file instead: driftline check CONFIG FILE")


def _examine_file(pipeline: PipelineConfig, file: Path, count: int) -> None:
    def sample(definition: Definition) -> list[Records]:
        return _first(read_records([file], definition, as_written=True), count)

    check_readable(file)
    try:
        _examine(pipeline, sample(pipeline.definition), str(file))
    except UsageError:
        if file.is_file():  # A pipe can't be read twice.
            lines = next(read_chunks(str(file), _HEAD_BYTES, None), b"").splitlines()
            _show(suggestion_for(pipeline.definition, sample, lines))
        raise


def _first(batches: Iterable[Records], count: int) -> list[Records]:
    taken = []
    for batch in batches:
        taken.append(batch[:count])
        if (count := count - len(batch)) <= 0:
            break
    return taken


def _examine_topic(config: Config, pipeline: PipelineConfig, count: int) -> None:
    from stream.kafka.tools import recent_records

    try:
        batches = _first(recent_records(config, pipeline, count), count)
    except DriftlineError as error:
        _not_examined(error)
        return
    if not batches:
        _not_examined(f"the topic {pipeline.topic} is empty")
        return
    try:
        _examine(pipeline, batches, f"the topic {pipeline.topic}")
    except UsageError:
        _show(suggestion_for(pipeline.definition, lambda _: batches, batches[0].values))
        raise


def _examine(pipeline: PipelineConfig, batches: list[Records], source: str) -> None:
    understand = Task(pipeline.definition).pipeline.understand
    tally, examined = Tally(), sum(map(len, batches))
    events: list[dict[str, Any]] = []
    for records in batches:
        outputs = Outputs()
        found = understand(records, outputs)
        outputs.accepted = len(found)
        outputs.rejected.sort(key=lambda rejection: (rejection.offset, rejection.index))
        tally.add(outputs)
        events += found[: _SHOWN_EVENTS - len(events)]
    rejected = tally.rejected.total()
    _show(f"In {examined:,} records of {source}: {tally.accepted:,} events understood, {rejected:,} rejected.")
    for event in events:
        _show(f"  {_written_time(event)}{_json({name: value for name, value in event.items() if value is not None})}")
    for reason, number in tally.skipped.most_common():
        _show(f"  skipped {number:,} as {reason}")
    for reason, _ in tally.rejected.most_common():
        _show(f"  rejected {tally.describe(reason)}")
        _show(f"    {tally.examples[reason].content[:200]}")
    tally.require_mostly_accepted()


def _written_time(event: dict[str, Any]) -> str:
    """A wrong unit or zone is easier to see in a date."""
    if "ts_us" not in event or "ts" in event:
        return ""
    return f"{datetime.fromtimestamp(0, UTC) + timedelta(microseconds=event['ts_us']):%Y-%m-%d %H:%M:%S.%f} UTC  "


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def _show(line: str) -> None:
    print(printable(line), flush=True)
