"""Kafka behind a narrow interface, and the tools that put events in and watch outputs."""
