"""What the pipeline publishes. NaN is encoded as null."""

from typing import Any

import msgspec


class Answer(msgspec.Struct, gc=False):
    id: str
    ts_us: int
    key: str | None
    event_id: str | int | None
    catch_up: bool
    ready: bool
    prediction: Any


class Estimate(Answer):
    lower: float
    upper: float


class Choice(Answer):
    probabilities: dict[str, float]


class Finding(msgspec.Struct, tag_field="type"):
    id: str
    ts_us: int
    key: str | None
    catch_up: bool


class FeatureOrErrorAlarm(Finding, tag="alarm"):
    watching: str
    feature: str | None
    change: str
    before: float
    after: float


class Report(Finding, tag="report", omit_defaults=True):
    labels: int
    models: dict[str, Any]
    shadow: dict[str, Any]
    baselines: dict[str, Any]
    rmse: float | None = None
    recent_rmse: float | None = None
    coverage: float | None = None
    recent_coverage: float | None = None
    accuracy: float | None = None
    recent_accuracy: float | None = None
    log_loss: float | None = None
    recent_log_loss: float | None = None


def finding(type: str, **fields: Any) -> Finding:
    return FeatureOrErrorAlarm(**fields) if type == "alarm" else Report(**fields)
