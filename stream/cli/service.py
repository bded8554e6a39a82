"""The commands that talk to Kafka."""

import sys
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stream.cli.arguments import ConfigPath, PipelineName


class Stream(StrEnum):
    predictions = "predictions"
    drift = "drift"
    rejected = "rejected"
    input = "input"


def run(
    config_path: ConfigPath,
    workers: Annotated[int, typer.Option(min=1, help="Processes to share the partitions.")] = 1,
    name: Annotated[str | None, typer.Option("--pipeline", help="Run only this pipeline.")] = None,
) -> None:
    """Run the service: Kafka in, state in Redis, Kafka out, Prometheus metrics.

    Example: driftline run forecast.toml --workers 2
    """
    from stream.config import load_config
    from stream.service.supervisor import run_service

    config = load_config(config_path)
    run_service(config, [config.pipeline(name)] if name else list(config.pipelines.values()), workers)


def feed(
    config_path: ConfigPath,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files of events; - is standard input.")],
    name: PipelineName = None,
    partitions: Annotated[int, typer.Option(min=1, help="For the topic, if it has to be created.")] = 4,
) -> None:
    """Put files on the pipeline's input topic.

    Example: driftline feed forecast.toml ticks.jsonl
    """
    from rich.console import Console

    from stream.config import load_config
    from stream.encodings import connect_for
    from stream.files import read_records
    from stream.kafka import tools

    config = load_config(config_path)
    pipeline, console, sent = config.pipeline(name), Console(stderr=True, highlight=False), 0
    batches = read_records(files, pipeline.definition)
    with closing(connect_for(config, pipeline)) as client, console.status("Connecting") as status:
        for count in tools.feed(client, pipeline, batches, partitions):
            sent += count
            status.update(f"{sent:,} records sent")
    console.print(f"{sent:,} records sent to {pipeline.topic}")


def tail(
    config_path: ConfigPath,
    stream: Annotated[
        Stream, typer.Option(help="`input` gives the events in the order learned, for replay.")
    ] = Stream.predictions,
    name: PipelineName = None,
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin with what the topic holds.")] = False,
    follow: Annotated[bool, typer.Option(help="Keep waiting for more; without it, print the topic and end.")] = True,
) -> None:
    """Print a pipeline's committed outputs, one JSON object a line.

    Example: driftline tail forecast.toml --stream drift --from-start
    """
    from stream.config import load_config
    from stream.encodings import connect_for
    from stream.files.marks import AS_LEARNED, as_lines
    from stream.kafka import tools
    from stream.service.packing import unpacked

    config = load_config(config_path)
    pipeline, from_start = config.pipeline(name), from_start or not follow
    with closing(connect_for(config, pipeline)) as client:
        if stream == Stream.input:
            sys.stdout.buffer.write(AS_LEARNED)
            batches = tools.tail_input(client, pipeline, from_start, follow)
        else:
            batches = map(unpacked, tools.tail(client, pipeline.output_topic(stream), from_start, follow))
        for records in batches:
            sys.stdout.buffer.write(as_lines(records))
            sys.stdout.buffer.flush()
