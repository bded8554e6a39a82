"""`driftline check`."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from state.errors import DriftlineError
from stream.cli.terminal import printable
from stream.config import Config, PipelineConfig, load_config
from stream.files import read_records
from stream.records import Outputs, Records
from stream.replay.tally import Tally
from stream.task import Task

_SHOWN_EVENTS = 5


def check_input(path: Path, file: Path | None, name: str | None, count: int) -> None:
    config = load_config(path)
    pipelines = [config.pipeline(name)] if name or file else list(config.pipelines.values())
    _show(f"{path} is valid.")
    for pipeline in pipelines:
        _show(f"Pipeline {pipeline.name}: {pipeline.definition.kind} {_json(pipeline.definition.given)}")
        if file:
            _examine(pipeline, read_records([file], pipeline.definition), str(file), count)
        else:
            _examine_topic(config, pipeline, count)


def _examine_topic(config: Config, pipeline: PipelineConfig, count: int) -> None:
    from stream.kafka.tools import recent_records

    try:
        batches = recent_records(config, pipeline, count)
    except DriftlineError as error:
        _show(f"Its messages were not checked: {error}")
        _show("To check a file instead: driftline check CONFIG FILE")
    else:
        _examine(pipeline, batches, f"the topic {pipeline.topic}", count)


def _examine(pipeline: PipelineConfig, batches: Iterable[Records], source: str, count: int) -> None:
    understand = Task(pipeline.definition).pipeline.understand
    tally, examined = Tally(), 0
    events: list[dict[str, Any]] = []
    for batch in batches:
        records, outputs = batch[: count - examined], Outputs()
        found = understand(records, outputs)
        outputs.accepted = len(found)
        outputs.rejected.sort(key=lambda rejection: (rejection.offset, rejection.index))
        tally.add(outputs)
        events += found[: _SHOWN_EVENTS - len(events)]
        examined += len(records)
        if examined >= count:
            break
    rejected = tally.rejected.total()
    _show(f"In {examined:,} records of {source}: {tally.accepted:,} events understood, {rejected:,} rejected.")
    for event in events:
        _show(f"  {_written_time(event)}{_json({name: value for name, value in event.items() if value is not None})}")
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
