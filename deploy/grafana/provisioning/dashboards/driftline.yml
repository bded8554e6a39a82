apiVersion: 1
providers:
  - name: driftline
    type: file
    options:
      path: /etc/grafana/dashboards
