"""How a config names a plug-in. Reading these settings imports and calls nothing; only `make` and `build` do."""

import difflib
import importlib
import inspect
import pkgutil
import re
from typing import Any, ClassVar

import msgspec

from learners.models.base import Design, Model
from learners.models.plugin.learner import Plugin
from learners.models.plugin.self_test import check_restores
from learners.models.plugin.signing import Signer
from state.columns import Objects
from state.errors import UsageError
from state.table import Table

PREFIX = "river."
_CLASS = re.compile(r"([a-z]\w*\.)+[A-Z]\w*")
_FACTORY = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_TYPICAL_BYTES = 20_000


class Step(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    model: str
    params: dict[str, Any] = {}


class RiverSettings(Model, frozen=True, kw_only=True, tag="river"):
    classifies: ClassVar[bool] = True

    model: str | None = None
    steps: tuple[str | Step, ...] = ()
    factory: str | None = None
    params: dict[str, Any] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if sum(map(bool, (self.model, self.steps, self.factory))) != 1:
            raise ValueError(
                'a River model needs exactly one of `model`, `steps` and `factory`, as in model = "tree.SGTRegressor"'
            )
        if self.steps and self.params:
            raise ValueError("with `steps`, give each step its own `params`")
        if self.factory and not _FACTORY.fullmatch(self.factory):
            raise ValueError(f'`factory` must look like "my.module:make", not {self.factory!r}')
        for step in self._steps():
            _checked(step.model)

    @classmethod
    def spelled(cls, text: str) -> "RiverSettings":
        """From "river.module.Class", or several such joined by "|"."""
        names = tuple(name.strip().removeprefix(PREFIX) for name in text.split("|"))
        return cls(model=names[0]) if len(names) == 1 else cls(steps=names)

    def _steps(self) -> list[Step]:
        if self.model:
            return [Step(self.model, self.params)]
        return [Step(step) if isinstance(step, str) else step for step in self.steps]

    @property
    def title(self) -> str:
        return f"River model {self.factory or ' | '.join(step.model for step in self._steps())}"

    def make(self) -> Any:
        """A fresh estimator."""
        if self.factory:
            return pkgutil.resolve_name(self.factory)(**self.params)
        steps = list(map(_instance, self._steps()))
        return steps[0] if len(steps) == 1 else _river_class("compose.Pipeline")(*steps)

    def build(self, table: Table, name: str, design: Design) -> Plugin:
        try:
            check_restores(self.make, design)
        except Exception as error:
            cause = error if isinstance(error, ValueError) else repr(error)
            raise UsageError(f"{self.title}: {cause}") from error
        signer = Signer(self.title, f"{name} {self.title}".encode())
        column = table.add(f"{name}.pickle", Objects(signer.dump, signer.load, _TYPICAL_BYTES))
        return Plugin(column, self.title, self.make, design)


def _checked(name: str) -> str:
    if not _CLASS.fullmatch(name):
        raise ValueError(f'a River class is named like "naive_bayes.GaussianNB", not {name!r}')
    return name.removeprefix(PREFIX)


def _river_class(name: str) -> Any:
    path, _, last = _checked(name).rpartition(".")
    module = importlib.import_module(PREFIX + path)
    found = getattr(module, last, None)
    if not (isinstance(found, type) and found.__module__.startswith(PREFIX)):
        nearest = difflib.get_close_matches(last, getattr(module, "__all__", ()), n=1, cutoff=0.4)
        hint = f" Did you mean '{path}.{nearest[0]}'?" if nearest else ""
        raise ValueError(f"River has no class {name!r}.{hint}")
    return found


def _instance(step: Step) -> Any:
    kind = _river_class(step.model)
    params = {name: _argument(value) for name, value in step.params.items()}
    if "seed" in inspect.signature(kind).parameters:
        params.setdefault("seed", 0)  # A replay of the log must give the same model.
    return kind(**params)


def _argument(value: Any) -> Any:
    """A table with `model`, and perhaps `params`, stands for a River object such as an optimiser."""
    if isinstance(value, dict) and "model" in value:
        return _instance(msgspec.convert(value, Step))
    return list(map(_argument, value)) if isinstance(value, list) else value
