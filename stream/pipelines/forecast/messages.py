"""What the pipeline publishes. NaN is encoded as null."""

from typing import Any

import msgspec


class Forecast(msgspec.Struct, gc=False):
    id: str
    ts_us: int
    symbol: str
    horizon: int | str
    ready: bool
    forecast: float
    volatility: float
    lower: float
    upper: float
    suspect: str | None
    after_gap: bool
    event_id: str | int | None
    catch_up: bool


class DriftRecord(msgspec.Struct, tag_field="type"):
    id: str
    ts_us: int
    symbol: str
    horizon: int | str | None
    catch_up: bool


class Alarm(DriftRecord, tag="alarm"):
    watching: str
    feature: str | None
    change: str
    before: float
    after: float


class Report(DriftRecord, tag="report"):
    labels: int
    rmse: float | None
    recent_rmse: float | None
    skill: float | None
    recent_skill: float | None
    pnl: float | None
    coverage: float | None
    recent_coverage: float | None
    model_weights: list[float]
    coefficients: dict[str, float]


def drift_record(type: str, **fields: Any) -> Alarm | Report:
    return Alarm(**fields) if type == "alarm" else Report(**fields)
