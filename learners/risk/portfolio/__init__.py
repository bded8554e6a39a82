"""The matrix work of `risk`: correlations, sectors, weights and the portfolio's return distribution."""

from learners.risk.portfolio.portfolio import Portfolio, PortfolioBar
from learners.risk.portfolio.settings import PortfolioSettings

__all__ = ["Portfolio", "PortfolioBar", "PortfolioSettings"]
