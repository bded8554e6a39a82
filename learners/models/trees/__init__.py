"""Online model trees: alone, bagged, as a random forest, or boosted."""

from learners.models.trees.settings import BaggingSettings, BoostingSettings, ForestSettings, TreeSettings

__all__ = ["BaggingSettings", "BoostingSettings", "ForestSettings", "TreeSettings"]
