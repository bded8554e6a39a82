"""The learners as Python objects: River's verbs for single events, and arrays for many."""

from learners.estimators.classifier import Classifier
from learners.estimators.ratings import Factorization, ItemKNN, RatingBlend
from learners.estimators.regressor import Regressor
from learners.estimators.statistics import Autocorrelation, Covariance, Mean, Sum, Variance
from learners.estimators.uncertainty import ConformalBand, Drift, VolatilityForecast

__all__ = [
    "Autocorrelation",
    "Classifier",
    "ConformalBand",
    "Covariance",
    "Drift",
    "Factorization",
    "ItemKNN",
    "Mean",
    "RatingBlend",
    "Regressor",
    "Sum",
    "Variance",
    "VolatilityForecast",
]
