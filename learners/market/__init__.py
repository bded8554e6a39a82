"""Forecasts from ticks: the gate, bars, causal features and delayed labels, chained by `forecaster`."""
