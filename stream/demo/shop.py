"""Views in a shop whose customers each mostly keep to one department, and to its popular items."""

from dataclasses import dataclass

import msgspec
import numpy as np

DEPARTMENTS = ("books", "garden", "kitchen", "music", "sport", "toys")
_START_S = 1_767_623_400
_LOYALTY = 0.9


@dataclass(frozen=True)
class SimulatedShop:
    seed: int = 1
    events: int = 20_000
    users: int = 2000
    items_per_department: int = 60

    def time_s(self, event: int) -> int:
        return _START_S + 5 * event

    def lines(self) -> list[bytes]:
        """JSON records in time order. User n favours department n, counted round the list."""
        random = np.random.default_rng(self.seed)
        users = random.integers(self.users, size=self.events)
        departments = np.where(random.random(self.events) < _LOYALTY, users, random.integers(1 << 20, size=self.events))
        popularity = 1 / np.arange(3, 3 + self.items_per_department)
        items = random.choice(self.items_per_department, self.events, p=popularity / popularity.sum())
        return [
            msgspec.json.encode({"ts": self.time_s(event), "user": f"u{user}", "item": f"{DEPARTMENTS[place]}-{item}"})
            for event, (user, place, item) in enumerate(zip(users, departments % len(DEPARTMENTS), items, strict=True))
        ]
