"""The learners as Python objects: River's verbs for single events, and arrays for many."""

from learners.estimators.regressor import Regressor
from learners.estimators.statistics import Autocorrelation, Covariance, Mean, Sum, Variance

__all__ = ["Autocorrelation", "Covariance", "Mean", "Regressor", "Sum", "Variance"]
