"""Measurements of driftline beside the jobs a user would otherwise write."""
