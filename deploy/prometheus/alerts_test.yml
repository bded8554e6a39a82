# Run with `promtool test rules`. Each case lists every alert that fires, so it also shows that the others don't.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: the process is unreachable
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x4 0x9}
    promql_expr_test:
      - eval_time: 6m
        expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 8m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineDown"}', value: 1}]
  - name: there is no target
    interval: 1m
    input_series:
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineDown"}', value: 1}]
  - name: a loop hangs
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_loop_age_seconds{pipeline="p",worker="0",stage="model"}', values: 1x4 0+60x9}
    promql_expr_test:
      - eval_time: 7m
        expr: *firing
        exp_samples: []
      - eval_time: 10m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineLoopStuck"}', value: 1}]
  - name: the sequencer stops
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_partition_stop_reason{pipeline="p",partition="sequencer",reason="input_lost"}', values: 1x20}
      - {series: 'driftline_partition_stopped{pipeline="p",partition="sequencer"}', values: 1x20}
      - {series: 'driftline_partition_live{pipeline="p",partition="sequencer"}', values: 0x20}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlinePartitionStopped"}', value: 1}]
  - name: a restore takes long
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_partition_live{pipeline="p",partition="0"}', values: 0x14 1x5}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 12m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlinePartitionNotLive"}', value: 1}]
      - eval_time: 16m
        expr: *firing
        exp_samples: []
  - name: one partition stalls, and comes back
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_staleness_seconds{pipeline="p",partition="0"}', values: 1x10 60+60x59 1x5}
      - {series: 'driftline_staleness_seconds{pipeline="p",partition="1"}', values: 1x80}
      - {series: 'driftline_staleness_seconds{pipeline="p",partition="2"}', values: 0+60x80}
    promql_expr_test:
      - eval_time: 14m
        expr: *firing
        exp_samples: []
      - eval_time: 18m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlinePartitionStalled"}', value: 1}]
      - eval_time: 69m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlinePartitionStalled"}', value: 1}]
      - eval_time: 73m
        expr: *firing
        exp_samples: []
  - name: a market closes, and its partitions wake minutes apart
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_staleness_seconds{pipeline="p",partition="0"}', values: 1x10 60+60x49 1x20}
      - {series: 'driftline_staleness_seconds{pipeline="p",partition="1"}', values: 1x12 60+60x50 1x17}
    promql_expr_test:
      - eval_time: 18m
        expr: *firing
        exp_samples: []
      - eval_time: 50m
        expr: *firing
        exp_samples: []
      - eval_time: 63m
        expr: *firing
        exp_samples: []
      - eval_time: 66m
        expr: *firing
        exp_samples: []
  - name: daily bars reach the partitions at different times
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_staleness_seconds{pipeline="p",partition="0"}', values: 80000+60x19 0+60x40}
      - {series: 'driftline_lag_records{pipeline="p",partition="0"}', values: 0x18 500 0x40}
      - {series: 'driftline_partition_live{pipeline="p",partition="0"}', values: 1x60}
      - {series: 'driftline_staleness_seconds{pipeline="p",partition="1"}', values: 80000+60x29 0+60x30}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: []
      - eval_time: 22m
        expr: *firing
        exp_samples: []
      - eval_time: 31m
        expr: *firing
        exp_samples: []
      - eval_time: 50m
        expr: *firing
        exp_samples: []
  - name: input waits unread
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_staleness_seconds{pipeline="p",partition="0"}', values: 0+60x20}
      - {series: 'driftline_lag_records{pipeline="p",partition="0"}', values: 7x20}
      - {series: 'driftline_partition_live{pipeline="p",partition="0"}', values: 1x20}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples: []
      - eval_time: 10m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineInputUnread"}', value: 1}]
  - name: lag grows on one partition and shrinks on another
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_lag_records{pipeline="p",partition="0"}', values: 20000+1000x30}
      - {series: 'driftline_lag_records{pipeline="p",partition="1"}', values: 900000-1000x30}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineFallingBehind"}', value: 1}]
  - name: commits are slow
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_latency_seconds_bucket{pipeline="p",le="10.0"}', values: 0+10x30}
      - {series: 'driftline_latency_seconds_bucket{pipeline="p",le="60.0"}', values: 0+100x30}
      - {series: 'driftline_latency_seconds_bucket{pipeline="p",le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 20m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineCommitsSlow"}', value: 1}]
  - name: transactions keep failing
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_aborts_total{pipeline="p"}', values: 0+2x30}
    promql_expr_test:
      - eval_time: 8m
        expr: *firing
        exp_samples: []
      - eval_time: 20m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineKafkaErrors"}', value: 1}]
  - name: Redis blinks, and then goes
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_checkpoint_failing{pipeline="p",partition="0"}', values: 0 1 0 0 1x9}
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
        exp_samples: []
      - eval_time: 7m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineCheckpointsFailing"}', value: 1}]
  - name: garbage comes in one burst, as a new series
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_events_total{pipeline="p",partition="0"}', values: 0+100x30}
      - {series: 'driftline_rejected_total{pipeline="p",partition="0",reason="malformed"}', values: _x10 500x20}
    promql_expr_test:
      - eval_time: 9m
        expr: *firing
        exp_samples: []
      - eval_time: 13m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineInputRejected"}', value: 1}]
      - eval_time: 20m
        expr: *firing
        exp_samples: []
  - name: rejections are old, rare or outside the session
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_events_total{pipeline="p",partition="0"}', values: 9000+1000x30}
      - {series: 'driftline_rejected_total{pipeline="p",partition="0",reason="malformed"}', values: 5000x30}
      - {series: 'driftline_rejected_total{pipeline="p",partition="0",reason="late"}', values: 0+5x30}
      - {series: 'driftline_rejected_total{pipeline="p",partition="0",reason="out_of_session"}', values: 0+900x30}
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
        exp_samples: []
      - eval_time: 20m
        expr: *firing
        exp_samples: []
  - name: keys churn
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_keys{pipeline="p",partition="0",table="keys"}', values: 1000x40}
      - {series: 'driftline_evictions_total{pipeline="p",partition="0",table="keys"}', values: 0+60x40}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 30m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineKeysEvicted"}', value: 1}]
  - name: the first drift alarms come from half of the symbols
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_events_total{pipeline="p",partition="0"}', values: 0+100x60}
      - {series: 'driftline_keys{pipeline="p",partition="0",table="keys"}', values: 8x60}
      - {series: 'driftline_drift_alarms_total{pipeline="p",partition="0",watched="error"}', values: _x30 4x30}
    promql_expr_test:
      - eval_time: 29m
        expr: *firing
        exp_samples: []
      - eval_time: 32m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineRegimeChange"}', value: 1}]
      - eval_time: 45m
        expr: *firing
        exp_samples: []
  - name: one symbol in a hundred drifts, and many features
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_events_total{pipeline="p",partition="0"}', values: 0+100x60}
      - {series: 'driftline_keys{pipeline="p",partition="0",table="keys"}', values: 100x60}
      - {series: 'driftline_drift_alarms_total{pipeline="p",partition="0",watched="error"}', values: _x30 1x30}
      - {series: 'driftline_drift_alarms_total{pipeline="p",partition="0",watched="feature"}', values: _x30 50x30}
    promql_expr_test:
      - eval_time: 32m
        expr: *firing
        exp_samples: []
  - name: drift alarms come at their usual rate
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_events_total{pipeline="p",partition="0"}', values: 0+100x60}
      - {series: 'driftline_keys{pipeline="p",partition="0",table="keys"}', values: 8x60}
      - {series: 'driftline_drift_alarms_total{pipeline="p",partition="0",watched="error"}', values: 0+1x60}
    promql_expr_test:
      - eval_time: 50m
        expr: *firing
        exp_samples: []
  - name: forecasts lose to zero
    interval: 1m
    input_series:
      - {series: 'up{job="driftline"}', values: 1x90}
      - {series: 'driftline_staleness_seconds{pipeline="p",partition="0"}', values: 1x40}
      - {series: 'driftline_forecast_skill{pipeline="p",partition="0",horizon="5"}', values: -0.2+0x40}
      - {series: 'driftline_forecast_labels{pipeline="p",partition="0",horizon="5"}', values: 9000x40}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples: []
      - eval_time: 35m
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineForecastsPoor"}', value: 1}]
