# driftline's alerts. They expect the scrape job to be called "driftline". docs/runbook.md says what to do about each.
# A threshold in seconds is written as MINUTES * 60, which lets the tests run these rules on a faster clock.
groups:
  - name: driftline
    rules:
      - record: partition:driftline_staleness_seconds:min
        expr: min by (pipeline, partition) (driftline_staleness_seconds)

      # Records came in every one of the last five minutes, which is never so for daily bars or a closed market.
      - record: partition:driftline_flowing:bool
        expr: |
          max_over_time(partition:driftline_staleness_seconds:min[5m]) < bool 1 * 60
          and partition:driftline_staleness_seconds:min offset 5m

      - record: pipeline:driftline_quiet:bool
        expr: min by (pipeline) (driftline_staleness_seconds) > bool 5 * 60

      # These two counters first appear with a value above zero, which increase() alone would miss.
      # The check of `events_total` keeps a count that is old, and merely new to Prometheus, from passing for a rise.
      - record: pipeline_reason:driftline_rejected:increase5m
        expr: |
          sum by (pipeline, reason) (
            (
              (driftline_rejected_total unless driftline_rejected_total offset 5m)
              and ignoring (reason) driftline_events_total offset 5m
            )
            or increase(driftline_rejected_total[5m])
          )

      - record: pipeline:driftline_drift_alarms:increase10m
        expr: |
          sum by (pipeline) (
            (
              (driftline_drift_alarms_total{watched!="feature"} unless driftline_drift_alarms_total offset 10m)
              and ignoring (watched) driftline_events_total offset 10m
            )
            or increase(driftline_drift_alarms_total{watched!="feature"}[10m])
            or 0 * driftline_events_total
          )

      - alert: DriftlineDown
        expr: up{job="driftline"} == 0 or absent(up{job="driftline"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus can't reach driftline"
          runbook: docs/runbook.md#driftlinedown

      - alert: DriftlineLoopStuck
        expr: max by (pipeline, worker, stage) (driftline_loop_age_seconds) > 2 * 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A loop of {{ $labels.pipeline }} makes no progress"
          runbook: docs/runbook.md#driftlineloopstuck

      - alert: DriftlinePartitionStopped
        expr: max by (pipeline, partition, reason) (driftline_partition_stop_reason) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} partition {{ $labels.partition }} has stopped: {{ $labels.reason }}"
          runbook: docs/runbook.md#driftlinepartitionstopped

      - alert: DriftlinePartitionNotLive
        expr: |
          max by (pipeline, partition) (driftline_partition_live) == 0
          unless on (pipeline, partition) driftline_partition_stopped == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} partition {{ $labels.partition }} is restoring or paused"
          runbook: docs/runbook.md#driftlinepartitionnotlive

      - alert: DriftlinePartitionStalled
        expr: |
          partition:driftline_staleness_seconds:min > 5 * 60
          and max_over_time(partition:driftline_flowing:bool[1d]) == 1
          and on (pipeline) partition:driftline_flowing:bool == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} partition {{ $labels.partition }} is silent while others flow"
          runbook: docs/runbook.md#driftlinepartitionstalled

      - alert: DriftlineFeedSilent
        expr: |
          pipeline:driftline_quiet:bool == 1
          and pipeline:driftline_quiet:bool offset 7d == 0
          and avg_over_time(pipeline:driftline_quiet:bool[6d] offset 1d) < 0.01
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} never rests, but has gone silent"
          runbook: docs/runbook.md#driftlinefeedsilent

      - alert: DriftlineInputUnread
        expr: |
          max by (pipeline, partition) (
            driftline_lag_records > 0 and driftline_staleness_seconds > 5 * 60 and driftline_partition_live == 1
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} partition {{ $labels.partition }} has input, but commits nothing"
          runbook: docs/runbook.md#driftlineinputunread

      - alert: DriftlineFallingBehind
        expr: max by (pipeline, partition) (driftline_lag_records > 10000 and deriv(driftline_lag_records[10m]) >= 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} partition {{ $labels.partition }} isn't catching up"
          runbook: docs/runbook.md#driftlinefallingbehind

      - alert: DriftlineCommitsSlow
        expr: histogram_quantile(0.9, sum by (pipeline, le) (rate(driftline_latency_seconds_bucket[5m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} publishes over 10 s late"
          runbook: docs/runbook.md#driftlinecommitsslow

      - alert: DriftlineKafkaErrors
        expr: sum by (pipeline) (increase(driftline_aborts_total[5m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} keeps losing its Kafka session"
          runbook: docs/runbook.md#driftlinekafkaerrors

      - alert: DriftlineCheckpointsFailing
        expr: max by (pipeline) (driftline_checkpoint_failing) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Redis takes no checkpoint of {{ $labels.pipeline }}"
          runbook: docs/runbook.md#driftlinecheckpointsfailing

      - alert: DriftlineInputRejected
        expr: |
          sum by (pipeline) (pipeline_reason:driftline_rejected:increase5m{reason!="out_of_session"})
          > 10 + 0.05 * sum by (pipeline) (increase(driftline_events_total[5m]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} rejects much of its input"
          runbook: docs/runbook.md#driftlineinputrejected

      - alert: DriftlineKeysEvicted
        expr: |
          sum by (pipeline, table) (increase(driftline_evictions_total[15m]))
          > 0.25 * sum by (pipeline, table) (driftline_keys)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is short of room in {{ $labels.table }}"
          runbook: docs/runbook.md#driftlinekeysevicted

      - alert: DriftlineRegimeChange
        expr: |
          pipeline:driftline_drift_alarms:increase10m
          > 3 * avg_over_time(pipeline:driftline_drift_alarms:increase10m[1d] offset 10m)
          unless pipeline:driftline_drift_alarms:increase10m
          < 0.1 * sum by (pipeline) (driftline_keys{table=~"keys|symbols|scopes"})
        for: 1m
        labels: {severity: info}
        annotations:
          summary: "The models of {{ $labels.pipeline }} see a change in their data"
          runbook: docs/runbook.md#driftlineregimechange

      - alert: DriftlineForecastsPoor
        expr: |
          avg by (pipeline, horizon) (driftline_forecast_skill and driftline_forecast_labels > 5000) < -0.05
          and on (pipeline) pipeline:driftline_quiet:bool == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} forecasts worse than zero at horizon {{ $labels.horizon }}"
          runbook: docs/runbook.md#driftlineforecastspoor
