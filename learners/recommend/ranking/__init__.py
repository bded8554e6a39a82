"""Top-N lists from co-occurrence, trending, factors, follows and links, in a blend that is learned online."""

from learners.recommend.ranking.ranker import Ranker, RankingSettings
from learners.recommend.ranking.walk import Asks, Ranked

__all__ = ["Asks", "Ranked", "Ranker", "RankingSettings"]
