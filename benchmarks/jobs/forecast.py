"""Forecast simulated quotes of 100 symbols, ten ticks ahead."""

import random
import sys
from functools import partial

from benchmarks.job import DRIFTLINE, Command, FileTrial, Job, Message, ServiceTrial, driftline_replay, driftline_run
from benchmarks.peers.quotes import HORIZON, Quote, encode

PIPELINE = f'kind = "forecast"\nhorizon = {HORIZON}'
SYMBOLS = [f"SYM{number:03}" for number in range(100)]
START_US = 1_700_000_000_000_000


def quotes(count: int) -> list[Message]:
    """Seeded random walks in whole cents, a millisecond apart."""
    generator = random.Random(1)
    bids_in_cents = {symbol: generator.randrange(5_000, 50_000) for symbol in SYMBOLS}
    messages = []
    for index, symbol in enumerate(generator.choices(SYMBOLS, k=count)):
        bids_in_cents[symbol] += generator.choice((-1, 0, 0, 1))
        bid = bids_in_cents[symbol]
        ask = bid + generator.choice((1, 1, 1, 2))
        bid_size, ask_size = (round(0.001 + generator.expovariate(0.2), 3) for _ in range(2))
        quote = Quote(START_US + index * 1000, symbol, bid / 100, ask / 100, bid_size, ask_size, index)
        messages.append((symbol.encode(), encode(quote)))
    return messages


def quix_in_memory(trial: ServiceTrial) -> Command:
    arguments = [trial.bootstrap, trial.name, trial.output_topic, f"--commit-interval={trial.commit_interval_s}"]
    return [trial.peers_python, "-m", "benchmarks.peers.quix_forecast", *arguments]


def quix_crash_safe(trial: ServiceTrial) -> Command:
    return [*quix_in_memory(trial), "--state", trial.folder / "state"]


def bare_loop(trial: ServiceTrial) -> Command:
    return [sys.executable, "-m", "benchmarks.peers.bare_loop", trial.bootstrap, trial.name, trial.output_topic]


def river_loop(trial: FileTrial) -> Command:
    return [sys.executable, "-m", "benchmarks.peers.river_forecast", trial.source, trial.output]


JOB = Job(
    messages=quotes,
    services={
        DRIFTLINE: partial(driftline_run, PIPELINE),
        "quix-crash-safe": quix_crash_safe,
        "quix-in-memory": quix_in_memory,
        "bare-loop": bare_loop,
    },
    replays={DRIFTLINE: partial(driftline_replay, PIPELINE), "river-loop": river_loop},
)
