"""Whether a model still works: drift alarms and running scores."""
