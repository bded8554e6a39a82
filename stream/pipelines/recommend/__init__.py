"""The `recommend` pipeline: a fresh list of items after each of a user's events, and on request."""

from stream.pipelines.recommend.pipeline import RecommendPipeline

__all__ = ["RecommendPipeline"]
