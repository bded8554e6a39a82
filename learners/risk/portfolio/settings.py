"""What a user can set about correlations, sectors, weights and value at risk. Spans are counted in bars."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Share = Annotated[float, Meta(gt=0, lt=1)]
Limit = Annotated[float, Meta(gt=0, le=100)]


class PortfolioSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    max_symbols: Annotated[int, Meta(ge=1, le=10_000)] = 5000
    correlation_half_life: Annotated[float, Meta(ge=5, le=2000)] = 250
    factors: Annotated[int, Meta(ge=1, le=256)] = 24
    refit_every: Annotated[int, Meta(ge=1)] = 21
    min_bars: Annotated[int, Meta(ge=2)] = 20
    sectors: Annotated[int, Meta(ge=1, le=256)] | None = None
    regroup_every: Annotated[int, Meta(ge=1)] = 21
    weighting: Literal["auto", "minimum_variance", "signal"] = "auto"
    long_only: bool = False
    max_weight: Limit = 1.0
    max_sector_weight: Limit = 0.1
    confidence: Annotated[float, Meta(ge=0.5, le=0.999)] = 0.95
    quantiles: Annotated[tuple[Share, ...], Meta(max_length=99)] = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
