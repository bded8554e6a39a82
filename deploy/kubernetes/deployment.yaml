apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftline
  labels: {app.kubernetes.io/name: driftline}
spec:
  replicas: 2  # One worker each. More than the input has partitions would stand idle.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: driftline}
  template:
    metadata:
      labels: {app.kubernetes.io/name: driftline}
    spec:
      terminationGracePeriodSeconds: 120  # SIGTERM checkpoints, writes a snapshot and leaves the group.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driftline
          image: driftline:0.1.0
          args: [run, /etc/driftline/config.toml]
          envFrom:
            - secretRef: {name: driftline, optional: true}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:  # No CPU limit: throttling would delay commits and heartbeats.
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/driftline, readOnly: true}
            - {name: tmp, mountPath: /tmp}  # Also keeps kernels that the image lacks.
      volumes:
        - {name: config, configMap: {name: driftline}}
        - {name: tmp, emptyDir: {}}
