apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "cdcproto.name" . }}
  labels: {{- include "cdcproto.labels" . | nindent 4 }}
data:
  cdcproto.yaml: |
    {{- include "cdcproto.config" . | nindent 4 }}
