"""What the pipeline publishes. NaN is encoded as null."""

import msgspec


class Answer(msgspec.Struct, gc=False):
    id: str
    ts_us: int
    scope: str | None
    user: str | None
    action: str | None
    items: list[str]
    event_id: str | int | None
    catch_up: bool


class Recommendation(Answer, gc=False):
    scores: list[float]
    because: list[str | None]
    fallback: bool
    predicted_rating: float


class Neighbours(Answer, gc=False):
    item: str | None
    users: list[str]
    scores: list[float]
    cluster: int | None


class Fallback(msgspec.Struct):
    items: list[str]


class DriftRecord(msgspec.Struct, tag_field="type"):
    id: str
    ts_us: int
    scope: str | None
    catch_up: bool


class Alarm(DriftRecord, tag="alarm"):
    watching: str
    change: str
    before: float
    after: float


class Report(DriftRecord, tag="report"):
    events: int
    rmse: float | None
    hit_rate: float | None
    ndcg: float | None
    trending_hit_rate: float | None
    trending_ndcg: float | None
    catalogue_coverage: float
    cold_user_share: float | None
    ranking_weights: dict[str, float]
    rating_weights: dict[str, float]
