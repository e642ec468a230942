image:
  # Where you pushed the image of sidecar/deploy/Dockerfile. Required.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The configuration file; see docs/configuration.md. It goes in a ConfigMap, so a password in it is refused.
# name defaults to the release's name, with underscores for dashes.
config:
  log:
    format: json

# A Secret of yours. Each key becomes a file in /run/secrets/cdcproto, for password_file and its kin.
secretName: ""

# Variables for the container, which `config` can use as ${NAME}.
env: []
envFrom: []

# PostgreSQL: pods beyond the first stand by, and take over when the slot is free.
replicas: 1

# ODBC: above 1, a StatefulSet of this many pods shares out the tables.
shards: 1

# For a cure, as in [run, --recover]; see docs/deployment.md.
args: [run]

# "[::]" on a cluster with IPv6.
listenAddress: 0.0.0.0
port: 9187

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi

# Disk for sweeps and `verify`, which sort a topic's keys.
scratchSize: 10Gi

serviceMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  interval: 30s
  labels: {}

# For record files and copybooks, ODBC settings and the like.
volumes: []
volumeMounts: []

serviceAccountName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
