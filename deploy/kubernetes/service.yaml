# Lets Prometheus find each pod. One that isn't ready is listed too, since its metrics say why.
apiVersion: v1
kind: Service
metadata:
  name: driftline
  labels: {app.kubernetes.io/name: driftline}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: driftline}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
