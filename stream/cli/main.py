"""The commands, and how their failures reach the user."""

import gc
import io
import sys
from typing import Annotated, cast

import typer

from state.errors import DriftlineError
from stream.cli import offline, service, state
from stream.cli.terminal import say

_EXAMPLES = """Examples:

driftline demo

driftline init forecast

driftline check config.toml ticks.csv

driftline replay config.toml ticks.csv --out results

driftline run config.toml --workers 2
"""

app = typer.Typer(
    help="Online learning on event streams: Kafka in, forecasts out, and the same engine over files.",
    epilog=_EXAMPLES,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (offline.demo, offline.init, offline.check, offline.replay, service.run, service.feed, service.tail):
    app.command()(command)
app.add_typer(state.app, name="state")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"driftline {version('driftline')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # Imports make that many lasting objects, which the default would scan again and again.
    try:
        app(prog_name="driftline")
    except DriftlineError as error:
        for line in f"driftline: {error}".split("\n"):
            say(line)
        sys.exit(error.exit_status)
    except OSError as error:
        say(f"driftline: {error}")
        sys.exit(DriftlineError.exit_status)
    finally:
        gc.freeze()  # Or the interpreter scans them all several times on its way out.
