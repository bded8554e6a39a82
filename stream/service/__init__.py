"""The live service: tasks between Kafka transactions and checkpoints, exactly once or stopped."""
