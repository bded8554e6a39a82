# Cases that span a week, evaluated hourly to keep them quick.
rule_files: [alerts.yml]
evaluation_interval: 1h
tests:
  - name: a feed that never rests goes silent
    interval: 1h
    input_series:
      - {series: 'up{job="driftline"}', values: 1x200}
      - {series: 'driftline_staleness_seconds{pipeline="p",partition="0"}', values: 1x170 3600+3600x20}
    promql_expr_test:
      - eval_time: 170h
        expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 173h
        expr: *firing
        exp_samples: [{labels: '{alertname="DriftlineFeedSilent"}', value: 1}]
  - name: one feed closes for the weekend, and another is too new to judge
    interval: 1h
    input_series:
      - {series: 'up{job="driftline"}', values: 1x200}
      - {series: 'driftline_staleness_seconds{pipeline="p",partition="0"}', values: 1x4 3600+3600x47 1x117 3600+3600x20}
      - {series: 'driftline_staleness_seconds{pipeline="new",partition="0"}', values: _x100 1x70 3600+3600x20}
    promql_expr_test:
      - eval_time: 173h
        expr: *firing
        exp_samples: []
