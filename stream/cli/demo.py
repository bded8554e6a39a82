"""`driftline demo`."""

import shlex
import shutil
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from rich.console import Console
from rich.live import Live
from rich.table import Table

from learners.jit import compile_listeners
from state.errors import UsageError
from stream.cli.terminal import compile_notice, say
from stream.config import parse_config
from stream.demo import SimulatedMarket, SimulatedShop
from stream.pipelines.forecast.messages import Alarm, Report
from stream.pipelines.recommend.messages import Recommendation
from stream.pipelines.recommend.messages import Report as ShopReport
from stream.records import Outputs, Records
from stream.replay.tally import Tally
from stream.report.request import ReportRequest
from stream.settings import Definition
from stream.task import Task

CONFIG = """\
[pipelines.demo]
kind = "forecast"
topic = "simulated-ticks"
horizon = 5  # Ticks ahead. A duration such as "2s" also works.
"""
_STEPS_PER_ROW = 2000
_PAUSE_S = 0.4
_COMPILE_SHOP = "from stream.cli.demo import compile_shop; compile_shop()"


def show_demo(folder: Path, seed: int) -> None:
    console = Console(highlight=False, markup=False)
    with _compiling_shop_meanwhile() as wait_for_shop:
        config, ticks = _show_forecasts(console, folder, seed)
        wait_for_shop()
    _show_recommendations(console, seed)
    _print_next_steps(config, ticks, shlex.quote(str(folder / "results")))


def compile_shop() -> None:
    task = Task(Definition.of("recommend", {}))
    task.pipeline.warm_up(task.definition.settings())


@contextmanager
def _compiling_shop_meanwhile() -> Iterator[Callable[[], None]]:
    """If the market has to be compiled, another core fills the cache for the shop. Should that fail, we compile it."""
    helpers: list[subprocess.Popen[bytes]] = []

    def start(_kernel: str) -> None:
        if not helpers:
            helpers.append(subprocess.Popen([sys.executable, "-P", "-c", _COMPILE_SHOP], stderr=subprocess.DEVNULL))

    def wait() -> None:
        if helpers and helpers[0].poll() is None:
            say("Still compiling the recommender.")
            helpers[0].wait()

    compile_listeners.append(start)
    try:
        yield wait
    finally:
        compile_listeners.remove(start)
        for helper in helpers:
            helper.kill()
            helper.wait()


def _show_forecasts(console: Console, folder: Path, seed: int) -> tuple[str, str]:
    """Returns the config and the ticks that it leaves, as shell words."""
    market = SimulatedMarket(seed)
    lines, width = market.lines(), len(market.symbols)
    config = _leave(folder / "config.toml", CONFIG.encode())
    ticks = _leave(folder / f"simulated-{seed}.jsonl", b"\n".join([*lines, b""]))
    console.print(
        f"A simulated market (seed {seed}), not real data: {width} symbols, {market.steps:,} quotes each. "
        f"Book imbalance predicts the next move. At quote {market.change_at:,} that link reverses and volatility "
        "doubles. The model starts from nothing and is not told.\n"
    )
    task = Task(parse_config(tomllib.loads(CONFIG)).pipeline().definition)
    with compile_notice():
        task.pipeline.warm_up(task.definition.settings())
    report = ReportRequest(folder / "report.html")
    observer, tally = report.observer(task, []), Tally()
    table = Table("Quotes", "Regime", "Recent skill", "90% band covers", "Drift alarms")
    alarms: list[Alarm] = []
    with Live(table, console=console, auto_refresh=False) as live:
        for start in range(0, market.steps, _STEPS_PER_ROW):
            end = start + _STEPS_PER_ROW
            records = Records.of(lines[start * width : end * width], "simulated", start * width)
            outputs = task.process(records)
            observer.see(records, outputs)
            tally.add(outputs)
            raised = [record for record in outputs.drift if isinstance(record, Alarm)]
            alarms += raised
            table.add_row(
                f"{end:,}",
                "calm" if end <= market.change_at else "reversed",
                _latest_mean(outputs, "recent_skill"),
                _latest_mean(outputs, "recent_coverage"),
                f"{len(raised)}: {', '.join(sorted({alarm.watching for alarm in raised}))}" if raised else "none",
                style="bold red" if raised else None,
            )
            if console.is_terminal:
                live.refresh()
                time.sleep(_PAUSE_S)
    console.print("\nSkill is R squared against forecasting zero, scored before each outcome is learned.")
    changed_us = market.time_us(market.change_at)
    if later := [alarm.ts_us - changed_us for alarm in alarms if alarm.ts_us >= changed_us]:
        delay = min(later) // (market.time_us(1) - market.time_us(0))
        console.print(f"The first drift alarm after the change came {delay:,} quotes later.")
    console.print(f"{report.write(observer, 'forecast on a simulated market', tally)} The report is {report.path}.")
    return config, ticks


def _show_recommendations(console: Console, seed: int) -> None:
    shop, task = SimulatedShop(seed), Task(Definition.of("recommend", {}))
    console.print(f"\nA simulated shop: {shop.events:,} views by people who each mostly keep to one department.")
    with compile_notice():
        report = [one for one in task.process(Records.of(shop.lines())).drift if isinstance(one, ShopReport)][-1]
    console.print(
        f"The next item was in the top 10 {report.hit_rate:.0%} of the time; trending: {report.trending_hit_rate:.0%}."
    )
    table = Table("A newcomer", "Is shown")
    for action, item in (("request", None), ("view", "garden-3"), ("view", "garden-8")):
        event = {"ts": shop.time_s(shop.events), "user": "newcomer", "action": action, "item": item, "count": 5}
        (answer,) = task.process(Records.of([msgspec.json.encode(event)])).predictions
        assert isinstance(answer, Recommendation)
        table.add_row(f"views {item}" if item else "arrives", ", ".join(answer.items) + " (trending)" * answer.fallback)
    console.print(table)


def _latest_mean(outputs: Outputs, figure: str) -> str:
    latest = {record.symbol: getattr(record, figure) for record in outputs.drift if isinstance(record, Report)}
    known = [value for value in latest.values() if value is not None]
    return f"{sum(known) / len(known):.1%}" if known else "-"


def _leave(path: Path, content: bytes) -> str:
    """Write a file to try, unless one is there: the user may have edited it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.write_bytes(content)
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}. Pick another folder with --dir.") from None
    return shlex.quote(str(path))


def _print_next_steps(config: str, ticks: str, results: str) -> None:
    command = "driftline" if shutil.which("driftline") else f"{shlex.quote(sys.executable)} -m stream"
    print(
        f"\nTry next, on these quotes or a file of your own:\n"
        f"  {command} check {config} {ticks}\n"
        f"  {command} replay {config} {ticks} --out {results}\n"
        f"With Kafka and Redis running (`make up` in a checkout starts them):\n"
        f"  {command} feed {config} {ticks}\n"
        f"  {command} run {config}\n"
        f"  {command} tail {config} --from-start"
    )
