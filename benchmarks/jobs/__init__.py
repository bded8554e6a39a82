"""One job per pipeline kind."""

from benchmarks.jobs import forecast

JOBS = {"forecast": forecast.JOB}
