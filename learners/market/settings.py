"""Everything that shapes a forecaster's state."""

from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import force_setattr

from learners.decay import parse_duration_us
from learners.market.calendar import Session, Splits
from learners.market.features import DEFAULT_FEATURES, MAX_FEATURES, FeatureSet
from learners.market.labels import Horizon
from learners.market.related import related_names
from learners.models import Combine, ModelSettings, RidgeSettings, ZeroSettings, resolve_models

MAX_HORIZONS = 16
MAX_HORIZON_TICKS = 10**9
DEFAULT_MODELS: tuple[ModelSettings, ...] = (
    RidgeSettings(half_life=1000.0, shrinkage=30.0),
    RidgeSettings(half_life=5000.0, shrinkage=30.0),
    RidgeSettings(half_life=50_000.0, shrinkage=30.0),
    ZeroSettings(),
)


class ForecastSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    horizon: int | str | tuple[int | str, ...]
    bar: str | None = None
    features: tuple[str, ...] = DEFAULT_FEATURES
    related: Annotated[tuple[Annotated[str, Meta(min_length=1)], ...], Meta(max_length=16)] = ()
    lags: Annotated[int, Meta(ge=1, le=64)] = 2
    feature_half_lives: Annotated[tuple[Annotated[float, Meta(gt=0, le=1e9)], ...], Meta(max_length=16)] = (2, 16)
    models: tuple[str | ModelSettings, ...] = DEFAULT_MODELS
    combine: Combine = "blend"
    coverage: Annotated[float, Meta(gt=0, lt=1)] = 0.9
    ready_after: Annotated[int, Meta(ge=1)] = 100
    report_every: Annotated[int, Meta(ge=1)] = 1000
    max_keys: Annotated[int, Meta(ge=1, le=10**7)] = 10_000
    max_pending: Annotated[int, Meta(ge=2, le=65_536)] = 128
    duplicate_window: Annotated[int, Meta(ge=1, le=16_384)] = 512
    session: Session | None = None
    splits: Splits = ()

    def __post_init__(self) -> None:
        force_setattr(self, "models", resolve_models(self.models))
        force_setattr(self, "feature_half_lives", tuple(dict.fromkeys(map(float, self.feature_half_lives))))
        if isinstance(self.related, str):
            raise ValueError('`related` must be a list of symbols, such as ["SPY"]')
        force_setattr(self, "related", tuple(dict.fromkeys(self.related)))
        if (columns := len(self.feature_names())) > MAX_FEATURES:
            raise ValueError(f"`features` and `related` must give at most {MAX_FEATURES} columns, not {columns}")
        self.horizons()

    def feature_set(self) -> FeatureSet:
        return FeatureSet(self.features, self.lags, self.feature_half_lives)

    def feature_names(self) -> tuple[str, ...]:
        """A model's input columns: the symbol's own, then those of the related symbols."""
        return self.feature_set().names + related_names(self.related, self.lags, self.feature_half_lives)

    def bar_us(self) -> int:
        return 0 if self.bar is None else parse_duration_us(self.bar)

    def horizons(self) -> dict[int | str, Horizon]:
        """Each horizon under its name in the config. With bars, all are counted in bars."""
        names = [self.horizon] if isinstance(self.horizon, int | str) else self.horizon
        horizons = {name: self._horizon(name) for name in names}
        if not 1 <= len(names) <= MAX_HORIZONS or len(set(horizons.values())) < len(names):
            raise ValueError(f"`horizon` must list 1 to {MAX_HORIZONS} horizons that differ")
        return horizons

    def _horizon(self, name: int | str) -> Horizon:
        bar_us = self.bar_us()
        if isinstance(name, int) or name.isdecimal():  # An environment variable gives text.
            if not 1 <= int(name) <= MAX_HORIZON_TICKS:
                raise ValueError(f'`horizon` must be 1 to {MAX_HORIZON_TICKS} ticks, or a duration such as "5s"')
            return Horizon(int(name), 0)
        horizon_us = parse_duration_us(name)
        if not bar_us:
            return Horizon(0, horizon_us)
        if horizon_us % bar_us:
            raise ValueError(f"the horizon {name!r} must be a whole number of bars of {self.bar!r}")
        return Horizon(horizon_us // bar_us, 0)
