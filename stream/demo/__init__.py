"""Simulated events, for the demo and for tests."""

from stream.demo.market import SimulatedMarket
from stream.demo.shop import SimulatedShop

__all__ = ["SimulatedMarket", "SimulatedShop"]
