"""Any River estimator, or a user's own, as a model."""

from learners.models.plugin.settings import PREFIX, RiverSettings

__all__ = ["PREFIX", "RiverSettings"]
