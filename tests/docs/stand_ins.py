"""Generated events for the files that the manual names."""

import json
from pathlib import Path

import numpy as np
import polars

from stream.demo import SimulatedMarket, SimulatedShop

FORECAST = {"kind": "forecast", "topic": "ticks", "horizon": 10}
_MARCH_2026_MS = 1_772_409_570_000  # Half a minute before the holdout date that the manual uses.


def events(section, steps=600):
    """Events that suit a pipeline's table."""
    if section["kind"] == "recommend":
        return list(map(json.loads, SimulatedShop(events=steps, users=5).lines()))
    if section["kind"] == "supervised":
        names = [name for group in ("features", "categories", "text") for name in section.get(group, ())]
        names += [section[role] for role in ("key", "weight") if role in section]
        values = np.random.default_rng(0).integers(1, 9, (steps, len(names))).tolist()
        return [
            {"ts": _MARCH_2026_MS + step, **dict(zip(names, row, strict=True)), section["label"]: row[0] % 2}
            for step, row in enumerate(values)
        ]
    step_ms = 86_400_000 if section.get("bar") == "1d" else 100
    quotes = SimulatedMarket(symbols=("BTCUSDT", "ETHUSDT", "SPY"), steps=steps).lines()
    return [json.loads(quote) | {"ts": _MARCH_2026_MS + place // 3 * step_ms} for place, quote in enumerate(quotes)]


def write_events(path, rows):
    """In the format that the name asks for."""
    path, frame = Path(path), polars.DataFrame(rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    compression = "gzip" if path.suffix == ".gz" else "uncompressed"
    if path.suffix == ".parquet":
        frame.write_parquet(path)
    elif ".csv" in path.suffixes:
        frame.write_csv(path, compression=compression)
    else:
        frame.write_ndjson(path, compression=compression)
    return path
