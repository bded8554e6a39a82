"""Scores the portfolio of the `risk` pipeline: `python benchmarks/quality/portfolio.py FOLDER`.

FOLDER holds `sp500_daily.csv.gz` (date, Name, close) and `sectors.csv` (Symbol, Sector). Outcomes are computed here
from the input's own prices. Without a folder, speed and memory are measured instead, on simulated returns.
"""

import argparse
import resource
import time
from pathlib import Path

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from learners.risk.portfolio import Portfolio, PortfolioSettings
from learners.risk.portfolio.covariance import Correlations
from state.table import Table

FIRST_SCORED_DAY = 250
MONTH = 21
YEAR = 252
FULL_HISTORY = 750


def replay(names, dates, prices, signals=None, **settings):
    """Weights and sectors, by day and symbol, and each day's value at risk."""
    from stream.records import Clock, Kind, Records
    from stream.settings import Definition
    from stream.task import Task

    task = Task(Definition.of("risk", {"bar": "1d", **settings}))
    answers, risks = [], {}
    for day, date in enumerate(dates):
        ticks = [{"ts": date, "symbol": n, "price": p} for n, p in zip(names, prices[day].tolist(), strict=True)]
        if signals is not None:
            ticks = [tick | {"signal": signal} for tick, signal in zip(ticks, signals[day].tolist(), strict=True)]
        batches = [task.process(Records.of(list(map(msgspec.json.encode, ticks))))]
        if date == dates[-1]:
            batches.append(task.process(Records.of([msgspec.json.encode(Clock(0, final=True))], kind=Kind.CLOCK)))
        for outputs in batches:
            answers += [(out.weight or 0, -1 if out.sector is None else out.sector) for out in outputs.predictions]
            risks |= {out.ts_us: out.value_at_risk for out in outputs.drift if hasattr(out, "value_at_risk")}
    weights, sectors = np.array(answers).T.reshape(2, len(dates), len(names))
    return weights, sectors, np.array(list(risks.values()), float)


def quality(folder):
    import polars as pl
    from sklearn.metrics import adjusted_rand_score

    table = pl.read_csv(folder / "sp500_daily.csv.gz").pivot("Name", index="date", values="close").sort("date")
    names = sorted(name for name in table.columns[1:] if not table[name].null_count())
    dates, prices = table["date"].to_list(), table[names].to_numpy()
    industry = dict(pl.read_csv(folder / "sectors.csv").select("Symbol", "Sector").rows())
    labelled = [place for place, name in enumerate(names) if name in industry]
    returns = (prices[1:] / prices[:-1] - 1).clip(-0.25, 0.25)[FIRST_SCORED_DAY:]
    market = returns.mean(axis=1)
    print(f"{len(names)} stocks; equal weights have a volatility of {market.std() * YEAR**0.5:.2%}")

    def outcome(weights, value_at_risk):
        earned = (weights[FIRST_SCORED_DAY:-1] * returns).sum(axis=1)
        breached = np.mean(earned < -value_at_risk[FIRST_SCORED_DAY:-1])
        beta = np.polyfit(market, earned, 1)[0]
        return f"volatility {earned.std() * YEAR**0.5:.2%}, beta {beta:.3f}, value at risk breached {breached:.2%}"

    for settings in ({}, {"sectors": 11}):
        weights, sectors, value_at_risk = replay(names, dates, prices, **settings)
        agreement = adjusted_rand_score([industry[names[place]] for place in labelled], sectors[-1, labelled])
        monthly = sectors[FIRST_SCORED_DAY::MONTH]
        print(f"minimum variance {settings}: {outcome(weights, value_at_risk)}")
        print(f"  {len(set(sectors[-1]))} sectors, adjusted Rand index {agreement:.3f}", end="")
        print(f", ids kept over a month {np.mean(monthly[1:] == monthly[:-1]):.1%}")

    momentum = np.log(prices / prices[np.maximum(np.arange(len(prices)) - YEAR, 0)])
    for label, signals in (("momentum", momentum), ("all long", np.ones_like(prices))):
        weights, _, value_at_risk = replay(names, dates, prices, signals)
        gross = np.abs(weights[FIRST_SCORED_DAY:]).sum(axis=1).mean()
        print(f"signal {label}: gross exposure {gross:.2f}, {outcome(weights, value_at_risk)}")


def simulated(bars, symbols, groups):
    random = np.random.default_rng(0)
    for _ in range(bars):
        sector = random.normal(size=groups)[np.arange(symbols) % groups]
        yield 0.006 * (random.normal() + 0.6 * sector + random.normal(size=symbols))


def whole_bar(symbols, **settings):
    table, settings = Table(symbols), PortfolioSettings(**settings)
    portfolio, rows = Portfolio(table, Table.shared(), settings), table.admit(list(map(str, range(symbols))))
    inputs = [np.full(symbols, value) for value in (0.01, 1.0, np.nan, np.inf)]
    return lambda _, returns: portfolio.run(rows, returns, *inputs)


def covariance_alone(symbols, refits):
    table, settings = Table(symbols), PortfolioSettings()
    correlations, rows = Correlations(table, settings), table.admit(list(map(str, range(symbols))))
    volatility = np.full(symbols, 0.01)

    def learn(bar, returns):
        correlations.learn(bar, rows, returns, volatility)
        if refits and bar and bar % settings.refit_every == 0:
            correlations.refit(bar, rows, correlations.panel(bar, rows))

    return learn


def speed(symbols=500, rounds=5, timed=10 * MONTH):
    from river.covariance import EwaCovariance

    river = EwaCovariance(1 - 0.5 ** (1 / PortfolioSettings().correlation_half_life))
    bars = list(simulated(FULL_HISTORY + rounds * timed, symbols, 11))
    as_dicts = [{f"s{place}": value for place, value in enumerate(bar.tolist())} for bar in bars]
    learners = {
        "River's EwaCovariance.update": lambda bar, _: river.update(as_dicts[bar]),
        "recording the bar": covariance_alone(symbols, refits=False),
        "with the refits": covariance_alone(symbols, refits=True),
        "with sectors, weights and value at risk": whole_bar(symbols),
    }

    def seconds(learn, span):
        start = time.process_time()
        for bar in span:
            learn(bar, bars[bar])
        return (time.process_time() - start) / len(span)

    spans = [range(FULL_HISTORY), *(range(start, start + timed) for start in range(FULL_HISTORY, len(bars), timed))]
    medians = np.median([[seconds(learn, span) for learn in learners.values()] for span in spans][1:], axis=0)
    for label, median in zip(learners, medians, strict=True):
        print(f"{symbols} symbols, {label}: {median * 1e6:.0f} µs a bar, {medians[0] / median:.1f}x")


def memory(symbols=3000, groups=40):
    learn, start = whole_bar(symbols), time.process_time()
    for bar, returns in enumerate(simulated(FULL_HISTORY + MONTH, symbols, groups)):
        last = learn(bar, returns)
    each_ms = (time.process_time() - start) / (FULL_HISTORY + MONTH) * 1e3
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{symbols} symbols: peak {peak_mb:.0f} MB, {each_ms:.0f} ms a bar", end="")
    print(f", {len(set(last.sector))} sectors found of {groups}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    folder = parser.parse_args().folder
    if folder:
        quality(folder)
    else:
        memory()  # Comes first: the peak is the process's, and it loads scipy's BLAS for the limit below to find.
        with threadpool_limits(1):
            speed()


if __name__ == "__main__":
    main()
