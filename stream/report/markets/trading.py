"""Trades each horizon's forecasts, and the user's own list, at the prices that the pipeline trusted."""

import math
from collections.abc import Sequence

import numpy as np

from learners.jit import kernel
from learners.market.forecaster import Batch
from learners.market.samples import TRUSTED, Samples
from learners.trading import Simulator, positions_from_forecasts
from learners.trading.book import Prices
from learners.trading.periods import with_room
from learners.trading.simulator import Symbols
from state.arrays import Floats, Floats2, Ints
from stream.pipelines.forecast.pipeline import PipelineSettings
from stream.report.markets.accounts import account_parts, own_trade_parts, own_trades
from stream.report.page import Chart, Grid, Options

_SMALLEST_SPLIT = math.log(1.8)
_PRICE, _LEVEL, _SPLITS = range(3)
_RULE = (
    "Each symbol has an equal part of the capital, and goes all in on the side of a forecast that exceeds the cost "
    "of trading. Orders fill at the first price after the signal."
)


class ForecastTrading:
    def __init__(self, settings: PipelineSettings, options: Options) -> None:
        self._options, self._bars = options, settings.bar is not None
        self._accounts = {
            name: Simulator("per_symbol", options.fee_bps, options.holdout_us) for name in settings.horizons()
        }
        self._own = own_trades(options, settings.input)
        self._symbols = self._own.symbols if self._own else Symbols()
        self._latest = np.zeros((0, 3))

    def add(self, batch: Batch, ticks: Samples, price: Floats, keys: Sequence[str | None]) -> None:
        trusted = ticks["role"] == TRUSTED
        ticks = ticks if trusted.all() else ticks[trusted]
        quoted = (ticks["bid"] + ticks["ask"]) / 2
        mid = np.where(quoted > 0, quoted, price[ticks["tick"]])
        spread = np.fmax((ticks["ask"] - ticks["bid"]) / mid, 0.0)
        prices = Prices(self._numbers(ticks["row"], keys), ticks["ts_us"].copy(), mid, spread)
        if self._own:
            self._own.trade(prices)

        answered = self._numbers(batch.samples["row"], keys) if self._bars else prices.symbol
        self._latest = with_room(self._latest, np.concatenate([prices.symbol, answered]))
        prices = prices._replace(mid=mid.copy())
        _undo_splits(self._latest, prices.symbol, ticks["level"].copy(), prices.mid)
        samples = batch.samples
        cost = np.fmax((samples["ask"] - samples["bid"]) / (samples["ask"] + samples["bid"]), 0.0)
        for account, answers in zip(self._accounts.values(), batch.answers, strict=True):
            wanted = positions_from_forecasts(answers.forecast, cost + self._options.fee_bps / 1e4)
            wanted[~answers.ready] = np.nan
            if not self._bars:
                account.trade(prices, wanted[trusted])
            elif len(ticks):
                # A bar's forecast owes nothing to the later tick that closes the bar, so it fills at that tick.
                target = np.full(len(price), np.nan)
                target[samples["tick"]] = wanted
                account.trade(prices, target[ticks["tick"]], known_before=True)
            else:
                account.order(answered, samples["ts_us"] - 1, wanted)

    def _numbers(self, rows: Ints, keys: Sequence[str | None]) -> Ints:
        present = np.flatnonzero(np.bincount(rows))
        numbers = np.zeros(rows.max(initial=-1) + 1, np.int64)
        numbers[present] = self._symbols.number([str(keys[row]) for row in present.tolist()])
        return numbers[rows]

    def parts(self) -> list[Chart | Grid]:
        curves = {f"horizon {name}": account.strategy() for name, account in self._accounts.items()}
        curves["buy and hold"] = next(iter(self._accounts.values())).buy_and_hold()
        simulated = account_parts("Simulated trading", _RULE, curves, self._options)
        return [*simulated, *own_trade_parts(self._own, self._options)]


@kernel
def _undo_splits(latest: Floats2, symbol: Ints, level: Floats, mid: Floats) -> None:
    """A large move that the pipeline's level ignores is one that it took for a split. Other jumps count in full."""
    for line in range(len(symbol)):
        last = latest[symbol[line]]
        if last[_PRICE] == 0:
            last[_SPLITS] = 1.0
        elif level[line] == last[_LEVEL] and abs(math.log(mid[line] / last[_PRICE])) > _SMALLEST_SPLIT:
            last[_SPLITS] *= last[_PRICE] / mid[line]
        last[_PRICE], last[_LEVEL] = mid[line], level[line]
        mid[line] *= last[_SPLITS]
