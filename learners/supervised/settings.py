"""Everything that shapes a supervised model's state."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import force_setattr

from learners.decay import parse_duration_us
from learners.models import ModelSettings, resolve_models
from learners.models.combiners import Combine

MAX_FEATURES = 512
Name = Annotated[str, Meta(min_length=1, max_length=256)]
Cost = Annotated[float, Meta(ge=0, le=1e12)]
_DEFAULT_MODELS = {
    "regression": ("ridge", "network", "mean"),
    "classification": ("logistic", "network", "mean"),
}
_TOO_LARGE_FOR_EACH_KEY = {"regression": ("local_linear", "tree"), "classification": ("knn", "tree")}


class SupervisedSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    task: Literal["regression", "classification"]
    label: Name
    features: tuple[Name, ...]
    key: Name | None = None
    weight: Name | None = None
    categories: tuple[Name, ...] = ()
    text: tuple[Name, ...] = ()
    buckets: Annotated[int, Meta(ge=16, le=1 << 22)] | None = None
    number_categories: bool | None = None
    recent_labels: bool | None = None
    history: dict[Name, tuple[Annotated[int, Meta(ge=1, le=10_000)], ...]] = {}
    models: tuple[str | ModelSettings, ...] | None = None
    combine: Combine = "blend"
    shadow: tuple[str | ModelSettings, ...] = ()
    target: Literal["label", "change", "residual"] = "label"
    submodel: str | ModelSettings | None = None
    costs: dict[str, Cost | dict[str, Cost]] = {}
    max_classes: Annotated[int, Meta(ge=2, le=256)] = 16
    label_timeout: int | str | None = None
    default_label: bool | int | float | str | None = None
    labels_carry_key: bool = False
    max_pending: Annotated[int, Meta(ge=1, le=10**7)] = 100_000
    max_keys: Annotated[int, Meta(ge=1, le=10**7)] = 10_000
    coverage: Annotated[float, Meta(gt=0, lt=1)] = 0.9
    ready_after: Annotated[int, Meta(ge=1)] = 30
    report_every: Annotated[int, Meta(ge=1)] = 1000

    def __post_init__(self) -> None:
        defaults = {
            "number_categories": self.models is None,
            "recent_labels": self.models is None,
            "buckets": 256 * 16 ** (not self.key) * 8 ** bool(self.text),
            "models": _DEFAULT_MODELS[self.task] + (() if self.key else _TOO_LARGE_FOR_EACH_KEY[self.task]),
            "submodel": "ridge" if self.target == "residual" else None,
        }
        for name, default in defaults.items():
            if getattr(self, name) is None:
                force_setattr(self, name, default)
        force_setattr(self, "features", tuple(dict.fromkeys((*self.features, *self.categories, *self.text))))
        force_setattr(self, "models", resolve_models(self.models or ()))
        force_setattr(self, "shadow", self.shadow and resolve_models(self.shadow))
        force_setattr(self, "submodel", self.submodel and resolve_models([self.submodel])[0])
        self._check_fields()
        self._check_learning()

    def _check_fields(self) -> None:
        if not 1 <= len(self.features) + sum(map(len, self.history.values())) <= MAX_FEATURES or not self.features:
            raise ValueError(f"`features` must name a field, and with `history` give at most {MAX_FEATURES} columns")
        if self.label in (*self.features, self.key, self.weight):
            raise ValueError(f"the label {self.label!r} can't also be a feature, key or weight: that would leak it")
        if taken := {"ts", "id"} & {*self.features, self.label, self.weight, self.key}:
            raise ValueError(f"the field {min(taken)!r} has a meaning of its own: copy it to a field of another name")
        if self.key in (*self.text, self.weight or ""):
            raise ValueError(f"the key {self.key!r} can't also be `text` or the `weight`")
        if unknown := self.history.keys() - ({*self.columns, self.label} - {*self.categories}):
            raise ValueError(f"`history` names {min(unknown)!r}, which is neither the label nor a numeric feature")
        if self.labels_carry_key and not self.key:
            raise ValueError("`labels_carry_key` needs `key`")

    def _check_learning(self) -> None:
        if self.classes and self.target != "label":
            raise ValueError(f"the target {self.target!r} is for regression")
        if self.submodel and self.target != "residual":
            raise ValueError('`submodel` needs target = "residual"')
        if self.default_label is not None and not self.timeout:
            raise ValueError('`default_label` needs `label_timeout`: a duration such as "1h", or a number of rows')
        if self.label_timeout is not None and not 1 <= self.timeout < 1 << 60:
            raise ValueError('`label_timeout` must be a duration such as "1h", or a number of rows from 1')
        if not self.timed_out_by_clock and self.timeout >= self.max_pending:
            raise ValueError("`max_pending` must be above `label_timeout`, or rows would be dropped before they expire")
        if not self.classes:
            default = 0 if self.default_label is None else self.default_label
            if isinstance(default, bool | str) or not abs(default) < 1e50:
                raise ValueError("`default_label` must be a number in a regression")
            if not all(name in ("under", "over") and isinstance(c, float) and c for name, c in self.costs.items()):
                raise ValueError("in a regression, `costs` holds `under` and `over`, each a number above 0")

    @property
    def classes(self) -> int:
        return self.max_classes if self.task == "classification" else 0

    @property
    def columns(self) -> tuple[str, ...]:
        """The features that have a column of their own."""
        return tuple(name for name in self.features if name not in self.text)

    @property
    def timed_out_by_clock(self) -> bool:
        return isinstance(self.label_timeout, str) and not self.label_timeout.isdecimal()

    @property
    def timeout(self) -> int:
        """In microseconds or in rows; 0 for none."""
        return parse_duration_us(str(self.label_timeout)) if self.timed_out_by_clock else int(self.label_timeout or 0)
