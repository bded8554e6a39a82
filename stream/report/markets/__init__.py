"""The numbers behind the reports of the market pipelines."""

from stream.report.markets.forecast import ForecastObserver

__all__ = ["ForecastObserver"]
