"""Predicts a label from the user's own features."""

from stream.pipelines.supervised.pipeline import SupervisedPipeline

__all__ = ["SupervisedPipeline"]
