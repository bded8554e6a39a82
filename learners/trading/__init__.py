"""A streaming trading simulator: orders fill after their signal, and pay the spread and fees."""

from learners.trading.performance import Performance
from learners.trading.simulator import Simulator, positions_from_forecasts
from learners.trading.trades import Trade, TradeSimulator

__all__ = ["Performance", "Simulator", "Trade", "TradeSimulator", "positions_from_forecasts"]
