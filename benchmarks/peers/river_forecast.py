"""One Bayesian regression per symbol, on ten features, with labels ten ticks late."""

from collections import defaultdict, deque
from collections.abc import Hashable
from math import log, sqrt

from river.linear_model import BayesianLinearRegression

from benchmarks.peers.quotes import HORIZON, Forecast, Quote, decode_quote, encode

BASIS_POINTS = 1e4
GAUSSIAN_90 = 1.645


class Forecaster:
    """Running means are plain floats and the regression never forgets: River's quickest form that stays stable."""

    def __init__(self) -> None:
        self.model = BayesianLinearRegression()
        self.pending: deque[tuple[dict[Hashable, float], float, float]] = deque()
        self.last: tuple[float, float, float, float, float, float] | None = None
        self.means = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        self.error_variance = 0.0

    def step(self, quote: Quote) -> Forecast:
        bid, ask, bid_size, ask_size = quote.bid, quote.ask, quote.bid_size, quote.ask_size
        level = log((bid + ask) / 2) * BASIS_POINTS
        last = self.last or (bid, ask, bid_size, ask_size, level, 0.0)
        last_bid, last_ask, last_bid_size, last_ask_size, last_level, last_move = last
        move = level - last_level
        self.last = (bid, ask, bid_size, ask_size, level, move)

        ready = len(self.pending) == HORIZON
        if ready:
            old_features, old_level, old_forecast = self.pending.popleft()
            outcome = level - old_level
            self.model.learn_one(old_features, outcome)
            self.error_variance += 0.03 * ((outcome - old_forecast) ** 2 - self.error_variance)

        depth = bid_size + ask_size
        imbalance = (bid_size - ask_size) / depth
        bought = (bid >= last_bid) * bid_size - (bid <= last_bid) * last_bid_size
        sold = (ask <= last_ask) * ask_size - (ask >= last_ask) * last_ask_size
        flow = (bought - sold) / depth
        fast_trend, slow_trend, direction, fast_flow, medium_flow, slow_flow = self.means
        fast_trend += 0.2 * (move - fast_trend)
        slow_trend += 0.03 * (move - slow_trend)
        direction += 0.1 * ((move > 0) - (move < 0) - direction)
        fast_flow += 0.5 * (flow - fast_flow)
        medium_flow += 0.1 * (flow - medium_flow)
        slow_flow += 0.02 * (flow - slow_flow)
        self.means = (fast_trend, slow_trend, direction, fast_flow, medium_flow, slow_flow)
        features: dict[Hashable, float] = {
            "move": move,
            "last_move": last_move,
            "fast_trend": fast_trend,
            "slow_trend": slow_trend,
            "direction": direction,
            "imbalance": imbalance,
            "imbalance_by_spread": imbalance * (ask - bid) / bid * BASIS_POINTS,
            "fast_flow": fast_flow,
            "medium_flow": medium_flow,
            "slow_flow": slow_flow,
        }
        predicted = self.model.predict_one(features)
        self.pending.append((features, level, predicted))

        forecast, volatility = predicted / BASIS_POINTS, sqrt(self.error_variance) / BASIS_POINTS
        lower, upper = forecast - GAUSSIAN_90 * volatility, forecast + GAUSSIAN_90 * volatility
        return Forecast(quote.id, quote.ts, quote.symbol, HORIZON, ready, forecast, volatility, lower, upper)


forecasters: defaultdict[str, Forecaster] = defaultdict(Forecaster)


def answer(message: bytes) -> bytes:
    quote = decode_quote(message)
    return encode(forecasters[quote.symbol].step(quote))
