"""The numbers behind the reports of the market pipelines."""

from stream.report.markets.forecast import ForecastObserver
from stream.report.markets.risk import RiskObserver

__all__ = ["ForecastObserver", "RiskObserver"]
