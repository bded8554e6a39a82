"""The models that a config can name."""

import difflib
from collections.abc import Sequence
from typing import get_args

from learners.models import baselines, lasso, neighbours, networks, plugin, ridge, trees, zero

# To register a model, add its settings to this union.
ModelSettings = (
    ridge.RidgeSettings
    | lasso.LassoSettings
    | lasso.ElasticNetSettings
    | networks.LogisticSettings
    | networks.SvmSettings
    | networks.RbfSettings
    | networks.NetworkSettings
    | neighbours.KnnSettings
    | neighbours.KernelRegressionSettings
    | neighbours.LocalLinearSettings
    | trees.TreeSettings
    | trees.BaggingSettings
    | trees.ForestSettings
    | trees.BoostingSettings
    | plugin.RiverSettings
    # Baselines.
    | baselines.MeanSettings
    | baselines.LastSettings
    | zero.ZeroSettings
)

MODELS: dict[str, type[ModelSettings]] = {model.__struct_config__.tag: model for model in get_args(ModelSettings)}


def model_named(name: str) -> type[ModelSettings]:
    if name not in MODELS:
        nearest = difflib.get_close_matches(name.lower(), MODELS, n=1, cutoff=0.4)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ValueError(f"there is no model {name!r}.{hint} Models: {', '.join(MODELS)}.")
    return MODELS[name]


def resolve_models(models: Sequence[str | ModelSettings]) -> tuple[ModelSettings, ...]:
    """Replace each name with that model's default settings."""
    if not models:
        raise ValueError("`models` must name at least one model")
    return tuple(model_spelled(model) if isinstance(model, str) else model for model in models)


def model_spelled(text: str) -> ModelSettings:
    return plugin.RiverSettings.spelled(text) if text.startswith(plugin.PREFIX) else model_named(text)()
