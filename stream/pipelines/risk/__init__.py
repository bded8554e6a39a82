"""The `risk` pipeline: one model of a whole universe, from ticks to volatilities, betas, sectors and weights."""

from stream.pipelines.risk.pipeline import RiskPipeline

__all__ = ["RiskPipeline"]
