"""Events in and out: config, decoding, pipelines, the task, Kafka, replay, metrics and the command line."""
