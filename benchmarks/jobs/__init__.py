"""One job per pipeline kind."""

from benchmarks.jobs import forecast, recommend, risk, supervised

JOBS = {module.JOB.kind: module.JOB for module in (forecast, risk, recommend, supervised)}
