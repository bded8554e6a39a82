"""Each symbol's volatility, and its beta to the equal-weighted market, from River's decayed means. No portfolio."""

from collections import defaultdict
from math import log, sqrt

import msgspec
from river.stats import EWMean

BAR_US = 60_000_000


class Close(msgspec.Struct, gc=False):
    ts: int
    symbol: str
    price: float


class Risk(msgspec.Struct, gc=False):
    ts_us: int
    symbol: str
    price: float
    log_return: float
    market_return: float
    volatility: float
    beta: float


decode, encode = msgspec.json.Decoder(Close).decode, msgspec.json.Encoder().encode


class Universe:
    def __init__(self) -> None:
        self.bar = 0
        self.closes: dict[str, float] = {}
        self.earlier: dict[str, float] = {}
        self.market_variance = EWMean(0.01)
        self.moments: defaultdict[str, tuple[EWMean, EWMean]] = defaultdict(lambda: (EWMean(0.06), EWMean(0.01)))

    def answers(self, message: bytes) -> list[bytes]:
        """The first tick of a bar closes the one before."""
        close, outputs = decode(message), []
        if close.ts // BAR_US > self.bar:
            outputs = self._close_bar() if self.closes else []
            self.bar = close.ts // BAR_US
        self.closes[close.symbol] = close.price
        return outputs

    def _close_bar(self) -> list[bytes]:
        closes, self.closes = self.closes, {}
        returns = [log(price / self.earlier.get(symbol, price)) for symbol, price in closes.items()]
        self.earlier.update(closes)
        market = sum(returns) / len(returns)
        self.market_variance.update(market * market)
        market_variance, end_us, outputs = self.market_variance.get(), (self.bar + 1) * BAR_US, []
        for (symbol, price), change in zip(closes.items(), returns, strict=True):
            variance, covariance = self.moments[symbol]
            variance.update(change * change)
            covariance.update(change * market)
            beta = covariance.get() / market_variance if market_variance else 1.0
            outputs.append(encode(Risk(end_us, symbol, price, change, market, sqrt(variance.get()), beta)))
        return outputs


answers = Universe().answers
