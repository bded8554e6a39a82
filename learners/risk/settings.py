"""Everything that shapes a risk model's state."""

from typing import Annotated

from msgspec import Meta

from learners.decay import parse_duration_us
from learners.market.calendar import Session, Splits
from learners.risk.portfolio import PortfolioSettings

MAX_LATE_BARS = 1024


class RiskSettings(PortfolioSettings, frozen=True, kw_only=True, forbid_unknown_fields=True):
    bar: str
    market: Annotated[str, Meta(min_length=1)] | None = None
    lateness: str = "60s"
    leave_after: Annotated[int, Meta(ge=1)] = 20
    ready_after: Annotated[int, Meta(ge=1)] = 20
    large_move: Annotated[float, Meta(gt=0, le=10)] = 2.0
    capital: Annotated[float, Meta(gt=0, lt=1e18)] | None = None
    participation: Annotated[float, Meta(gt=0, le=1)] = 0.1
    max_impact: Annotated[float, Meta(gt=0, le=1)] = 0.005
    duplicate_window: Annotated[int, Meta(ge=1, le=16_384)] = 512
    session: Session | None = None
    splits: Splits = ()

    def __post_init__(self) -> None:
        self.lateness_us()

    def bar_us(self) -> int:
        return parse_duration_us(self.bar)

    def lateness_us(self) -> int:
        return min(parse_duration_us(self.lateness), MAX_LATE_BARS * self.bar_us())
