"""`driftline state`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from state.errors import DriftlineError, UsageError
from stream.cli.arguments import ConfigPath, PipelineName
from stream.cli.terminal import outline, printable, say

if TYPE_CHECKING:
    from state.checkpoint import Checkpoint
    from stream.operations.launch import Launch
    from stream.operations.site import Site

Result = TypeVar("Result")
Key = Annotated[str, typer.Argument(metavar="KEY", help="A symbol, user or other key.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR")]
Local = Annotated[Path | None, typer.Option("--state", help="Read this folder, not the servers.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")]

app = typer.Typer(
    help="Look at, move and repair stored models. Example: driftline state show config.toml BTCUSDT",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@contextmanager
def _site(config_path: Path, name: str | None) -> Iterator["Site"]:
    from stream.config import load_config
    from stream.encodings import connect_for
    from stream.operations.site import Site

    config = load_config(config_path)
    with closing(connect_for(config, config.pipeline(name))) as client:
        yield Site(config, config.pipeline(name), client)


def _stored(
    config_path: Path, name: str | None, folder: Path | None, read: Callable[["Checkpoint"], Result]
) -> dict[int, Result]:
    from stream.config import load_config
    from stream.operations.folders import read_folder

    if folder:
        load_config(config_path)  # Stored state may run only the plug-ins that it names.
        return read_folder(folder, read)
    with _site(config_path, name) as site:
        if found := site.stored(read):
            return found
        raise DriftlineError(f"{site.pipeline.name} has no stored state.")


def _confirm(costs: Sequence[str], yes: bool) -> None:
    for cost in costs:
        say(cost)
    if not yes and not (sys.stdin.isatty() and typer.confirm("Go ahead?", err=True)):
        raise UsageError("nothing was changed. To go ahead without being asked, add --yes.")


def _install(launch: "Launch", yes: bool) -> None:
    _confirm(launch.costs or ["Nothing is lost or repeated."], yes)
    launch.install()
    say("Done. `driftline run` goes on from here.")


def _loss(site: "Site") -> list[str]:
    costs: list[str] = []
    manifests = site.stored(lambda checkpoint: checkpoint.manifest, costs).values()
    if rows := sum(table.keys for manifest in manifests for table in manifest.tables.values()):
        costs.append(f"The models of {site.pipeline.name} ({rows:,} rows) are deleted. `state export` keeps a copy.")
    return costs


@app.command("list")
def list_state(
    config_path: ConfigPath,
    keys: Annotated[bool, typer.Option("--keys", help="Print each partition, table and key instead.")] = False,
    name: PipelineName = None,
    folder: Local = None,
) -> None:
    """Say what is stored for each partition.

    Example: driftline state list config.toml --keys
    """
    from stream.task import Task, read_header

    if keys:
        for number, task in _stored(config_path, name, folder, Task.restore).items():
            for title, table in task.pipeline.tables.items():
                sys.stdout.writelines(f"{number}\t{title}\t{printable(key)}\n" for key in sorted(table.rows) if key)
        return
    for number, manifest in _stored(config_path, name, folder, lambda checkpoint: checkpoint.manifest).items():
        stamp, size = read_header(manifest.header).stamp, manifest.size
        tables = ", ".join(f"{title} {table.keys:,}" for title, table in manifest.tables.items())
        print(
            f"partition {number}: {stamp.count:,} records to offset {stamp.offset}; rows: {tables}; {size / 1e6:.1f} MB"
        )


@app.command()
def show(config_path: ConfigPath, key: Key, name: PipelineName = None, folder: Local = None) -> None:
    """Say what the model knows about a key.

    Example: driftline state show config.toml BTCUSDT
    """
    from stream.task import Task

    def explain(checkpoint: "Checkpoint") -> dict[str, Any]:
        pipeline = Task.restore(checkpoint).pipeline
        with suppress(KeyError):
            return pipeline.explain(key)
        return {}

    found = {number: facts for number, facts in _stored(config_path, name, folder, explain).items() if facts}
    if not found:
        raise DriftlineError(f"no state is stored for {key!r}. `driftline state list --keys` lists the keys.")
    for number, facts in found.items():
        print(printable(f"{key}, on partition {number}:"))
        print(*map(printable, outline(facts, "  ")), sep="\n")


@app.command()
def settings(config_path: ConfigPath, name: PipelineName = None, folder: Local = None) -> None:
    """Print the stored model's settings, defaults included, as a config for `replay`.

    Example: driftline state settings config.toml
    """
    import tomli_w

    from stream.config import load_config
    from stream.task import read_header

    def without_nulls(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
        return list(map(without_nulls, value)) if isinstance(value, list) else value

    headers = _stored(config_path, name, folder, lambda checkpoint: read_header(checkpoint.manifest.header))
    definition, pipeline = next(iter(headers.values())).definition, load_config(config_path).pipeline(name)
    section = {"kind": definition.kind, "topic": pipeline.wiring.topic} | definition.resolved
    print(tomli_w.dumps({"pipelines": {pipeline.name: without_nulls(section)}}), end="")


@app.command()
def export(config_path: ConfigPath, folder: Folder, name: PipelineName = None) -> None:
    """Copy the latest checkpoints to a new folder. The service may be running.

    Example: driftline state export config.toml backup
    """
    from stream.operations.folders import write_folder
    from stream.task import Task

    write_folder(folder, _stored(config_path, name, None, Task.restore))
    say(f"The state is in {folder}.")


@app.command("import")
def import_state(
    config_path: ConfigPath,
    folder: Folder,
    begin: Annotated[
        Literal["saved", "start", "end"],
        typer.Option("--from", help="Where to read the input. With no saved place in this topic, `saved` is `start`."),
    ] = "saved",
    name: PipelineName = None,
    yes: Yes = False,
) -> None:
    """Replace the models with those of an export, or of `replay --state`.

    Example: driftline state import config.toml backup --from end
    """
    from stream.operations.folders import read_folder
    from stream.operations.launch import Launch, Start
    from stream.task import Task

    with _site(config_path, name) as site:
        site.require_stopped()
        models, costs = (
            read_folder(folder, partial(Task.restore, wanted=site.pipeline.definition, any_input=True)),
            _loss(site),
        )
        if begin == "saved" and any(task.stamp.lineage for task in models.values()):
            costs.append("Outputs made since the export are published again, as catch_up.")
        _install(Launch(site, models, Start(begin), costs), yes)


@app.command()
def reset(
    config_path: ConfigPath,
    begin: Annotated[Literal["start", "end"], typer.Option("--from", help="Where to read the input.")] = "start",
    name: PipelineName = None,
    yes: Yes = False,
) -> None:
    """Delete the models and start afresh, with the config's settings.

    Example: driftline state reset config.toml --from end
    """
    from stream.operations.launch import Launch, Start

    with _site(config_path, name) as site:
        site.require_stopped()
        _install(Launch(site, {}, Start(begin), _loss(site)), yes)


@app.command()
def resume(config_path: ConfigPath, name: PipelineName = None, yes: Yes = False) -> None:
    """Get stopped partitions going again, keeping as much of the models as is left.

    Example: driftline state resume config.toml
    """
    from stream.operations.resume import plan_resume

    with _site(config_path, name) as site:
        site.require_stopped()
        _install(plan_resume(site), yes)


@app.command()
def erase(config_path: ConfigPath, key: Key, name: PipelineName = None, yes: Yes = False) -> None:
    """Forget one key, for good. The service may be running; a later event starts the key afresh.

    Example: driftline state erase config.toml user-42 --yes
    """
    with _site(config_path, name) as site:
        _confirm([f"All that {site.pipeline.name} has learned about {key!r} is deleted."], yes)
        site.request_erasure(key)
    say("Requested. Each worker applies it within seconds of reading the events sent before now.")
