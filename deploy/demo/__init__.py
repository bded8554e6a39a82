"""The config and the feed that compose.yaml runs."""
