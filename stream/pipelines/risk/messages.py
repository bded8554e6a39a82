"""What the pipeline publishes. NaN is encoded as null, and `ts_us` is the end of the bar."""

from typing import Any

import msgspec


class Risk(msgspec.Struct, gc=False, rename={"log_return": "return"}):
    id: str
    ts_us: int
    symbol: str
    ready: bool
    volatility: float
    beta: float
    large_move_beta: float
    sector: int | None
    weight: float
    log_return: float
    return_bars: int
    market_return: float
    price: float
    spread: float
    traded_value: float
    price_impact: float
    position_cap: float
    suspect: str | None
    after_gap: bool
    catch_up: bool


class DriftRecord(msgspec.Struct, tag_field="type"):
    id: str
    ts_us: int
    catch_up: bool


class Alarm(DriftRecord, tag="alarm"):
    symbol: str | None
    watching: str
    change: str
    before: float
    after: float


class PortfolioRecord(DriftRecord, tag="portfolio"):
    symbols: int
    volatility: float | None
    quantiles: Any
    value_at_risk: float | None
    expected_shortfall: float | None
    realised_return: float | None
    breach: bool | None
    breaches: int
    bars: int
    beta: float | None
    mean_correlation: float | None
