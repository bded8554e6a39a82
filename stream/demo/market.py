"""Quotes whose book imbalance predicts the next move, until the link reverses and volatility doubles."""

from dataclasses import dataclass
from itertools import accumulate

import msgspec
import numpy as np

_START_MS = 1_767_623_400_000
_STEP_MS = 100
_NOISE = 1e-4
_PERSISTENCE = 0.9
_PULL = 0.35
"""The expected move for an imbalance of one standard deviation, in units of the noise."""


@dataclass(frozen=True)
class SimulatedMarket:
    seed: int = 1
    symbols: tuple[str, ...] = ("SIM-A", "SIM-B", "SIM-C")
    steps: int = 20_000
    """Each symbol has one quote a step."""
    change_at: int = 10_000
    """The first step of the second regime."""

    def time_us(self, step: int) -> int:
        return (_START_MS + step * _STEP_MS) * 1000

    def lines(self) -> list[bytes]:
        """JSON records in time order."""
        random = np.random.default_rng(self.seed)
        quotes = [self._quotes(symbol, random) for symbol in self.symbols]
        return [quote for step in zip(*quotes, strict=True) for quote in step]

    def _quotes(self, symbol: str, random: np.random.Generator) -> list[bytes]:
        shocks = random.normal(0, np.sqrt(1 - _PERSISTENCE**2), self.steps)
        pressure = np.array(list(accumulate(shocks, lambda level, shock: _PERSISTENCE * level + shock)))
        changed = np.arange(self.steps) >= self.change_at
        moves = np.where(changed, -2, 1) * _NOISE * (_PULL * pressure + random.normal(size=self.steps))
        # A quote shows the pressure that moves the next one.
        mid = random.uniform(50, 200) * np.exp(np.cumsum(moves) - moves)
        bid_size = np.rint(500 + 490 * np.tanh(pressure / 2))
        columns = ((mid - 0.005).round(4).tolist(), (mid + 0.005).round(4).tolist(), bid_size.astype(int).tolist())
        return [
            msgspec.json.encode(
                {"ts": self.time_us(step) // 1000, "symbol": symbol, "bid": bid, "ask": ask}
                | {"bid_size": size, "ask_size": 1000 - size}
            )
            for step, (bid, ask, size) in enumerate(zip(*columns, strict=True))
        ]
