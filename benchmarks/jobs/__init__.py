"""One job per pipeline kind."""

from benchmarks.jobs import forecast, recommend

JOBS = {"forecast": forecast.JOB, "recommend": recommend.JOB}
