"""Recommenders that learn from each event."""
