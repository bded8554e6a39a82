"""Ways to run driftline and the servers it needs."""
