"""The `forecast` pipeline: one model per symbol, from ticks to forecasts with bands."""

from stream.pipelines.forecast.pipeline import ForecastPipeline

__all__ = ["ForecastPipeline"]
