"""Merges partitions and topics by event time into an internal topic, exactly once."""
