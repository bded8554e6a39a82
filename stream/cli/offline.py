"""The commands that need no server."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from stream.cli.arguments import ConfigPath, PipelineName


def demo(
    folder: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="Where to leave a config and the ticks, to try next.")
    ] = Path("driftline-demo"),
    seed: Annotated[int, typer.Option(min=0, help="Picks the simulated market.")] = 1,
) -> None:
    """Forecast a simulated market and recommend in a simulated shop, with no server and no download.

    Example: driftline demo --seed 2
    """
    from stream.cli.demo import show_demo

    show_demo(folder, seed)


def init(
    kind: Annotated[
        Literal["forecast", "risk", "recommend", "supervised"],
        typer.Argument(metavar="KIND", help="forecast, risk, recommend or supervised."),
    ],
    file: Annotated[Path, typer.Argument(metavar="[FILE]", help="A new file; - is standard output.")] = Path(
        "config.toml"
    ),
) -> None:
    """Write a commented config to start from. It never overwrites a file.

    Example: driftline init forecast config.toml
    """
    from stream.cli.init import write_config

    write_config(kind, file)


def check(
    config: ConfigPath,
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Without it, the servers are tested.")] = None,
    pipeline: PipelineName = None,
    count: Annotated[int, typer.Option(min=1, help="How many records to examine.")] = 1000,
) -> None:
    """Validate a config, and show how a file or topic is understood.

    Without a file it also tests the connections, the topics and their retention, and Redis's eviction policy and
    persistence. It changes nothing, and exits with 1 if it finds a problem there.

    Example: driftline check config.toml ticks.csv
    """
    from stream.cli.check import check_input

    check_input(config, file, pipeline, count)


def replay(
    config: ConfigPath,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="CSV, JSON Lines or Parquet, compressed or not; - is standard input."),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write predictions, drift, rejections and the summary here.")
    ] = None,
    output_format: Annotated[
        Literal["jsonl", "parquet"], typer.Option("--format", help="Of the files in --out.")
    ] = "jsonl",
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="Resume from this folder, and save to it.")] = None,
    pipeline: PipelineName = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a report to open offline.")
    ] = None,
    holdout: Annotated[
        str | None, typer.Option(metavar="DATE", help="In the report, score from this time on as out of sample.")
    ] = None,
    fee_bps: Annotated[float, typer.Option(min=0, help="In the report, the fee on each simulated trade.")] = 0.0,
    trades: Annotated[
        Path | None, typer.Option(metavar="FILE", help="In the report, simulate these trades: ts, symbol, quantity.")
    ] = None,
) -> None:
    """Run a pipeline over files, with no server.

    Predictions go to standard output and the summary to standard error, unless --out is given.

    Example: driftline replay config.toml monday.csv tuesday.csv --out results --state model
    """
    from state.errors import UsageError
    from stream.cli.replay import replay_files
    from stream.report.request import ReportRequest

    if report is None and (holdout or fee_bps or trades):
        raise UsageError("--holdout, --fee-bps and --trades shape the report: add --report FILE.html.")
    if output_format == "parquet" and out is None:
        raise UsageError("--format parquet writes files: add --out DIR.")
    request = ReportRequest(report, holdout, fee_bps, trades) if report else None
    replay_files(config, files, out, state, pipeline, request, parquet=output_format == "parquet")
