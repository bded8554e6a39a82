"""Models that predict a label from features, and their online blend."""

from learners.models.base import Design
from learners.models.combiners import COMBINERS, Combine
from learners.models.ensemble import Ensemble, Snapshots
from learners.models.registry import MODELS, ModelSettings, resolve_models
from learners.models.ridge import RidgeSettings
from learners.models.zero import ZeroSettings

__all__ = [
    "COMBINERS",
    "MODELS",
    "Combine",
    "Design",
    "Ensemble",
    "ModelSettings",
    "RidgeSettings",
    "Snapshots",
    "ZeroSettings",
    "resolve_models",
]
