apiVersion: v1
kind: Service
metadata:
  name: {{ include "cdcproto.name" . }}
  labels: {{- include "cdcproto.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A pod that waits out an outage is not ready, and its metrics matter most then.
  publishNotReadyAddresses: true
  selector: {{- include "cdcproto.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.port }}
      targetPort: http
