"""Input settings for well-known feeds and files, one TOML file each."""

import tomllib
from importlib.resources import files
from typing import Any

_MARKETS = ("forecast", "risk")
PRESETS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("binance", "coinbase", "kraken", "polygon", "alpaca", "databento", "yahoo"), _MARKETS),
    **dict.fromkeys(("segment", "retailrocket", "movielens"), ("recommend",)),
}
"""The kinds of pipeline that each suits."""


def read_preset(name: str) -> dict[str, Any]:
    if name not in PRESETS:
        raise ValueError(f"there is no preset {name!r}. Presets: {', '.join(PRESETS)}")
    return tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))
