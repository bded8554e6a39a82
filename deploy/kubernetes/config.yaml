apiVersion: v1
kind: ConfigMap
metadata:
  name: driftline
data:
  config.toml: |
    [kafka]
    bootstrap = "kafka:9092"
    # username = "driftline"
    # password = "${KAFKA_PASSWORD}"  # From the Secret named driftline.

    [redis]
    url = "redis://redis:6379/0"
    # password = "${REDIS_PASSWORD}"

    [metrics]
    host = "0.0.0.0"
    port = 9464

    [logs]
    format = "json"

    [pipelines.prices]
    kind = "forecast"
    topic = "ticks"
    horizon = 10
