"""A simulated market, for the demo and for tests."""

from stream.demo.market import SimulatedMarket

__all__ = ["SimulatedMarket"]
