"""Models that predict from the nearest of the latest labelled events."""

from learners.models.neighbours.model import KernelRegressionSettings, KnnSettings, LocalLinearSettings

__all__ = ["KernelRegressionSettings", "KnnSettings", "LocalLinearSettings"]
