{{- $sharded := gt (int .Values.shards) 1 }}
{{- $standbys := gt (int .Values.replicas) 1 }}
{{- $url := dig "source" "url" "" .Values.config }}
{{- if and $standbys (or $sharded (regexMatch "^(odbc|file):" $url)) }}
{{- fail "replicas above 1 needs a PostgreSQL source, whose slot tells the pods which of them is to work." }}
{{- end }}
{{- if and $sharded (regexMatch "^(postgres(ql)?|file):" $url) }}
{{- fail "shards above 1 needs an ODBC source. For PostgreSQL, install one release for each set of tables." }}
{{- end }}
{{- if not (or (dig "kafka" "brokers" "" .Values.config) .Values.envFrom (contains "CDCPROTO_KAFKA_BROKERS" (toYaml .Values.env))) }}
{{- fail "config.kafka.brokers is required: without it the tables' rows would go to the pod's log." }}
{{- end }}
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $sharded }}
metadata:
  name: {{ include "cdcproto.name" . }}
  labels: {{- include "cdcproto.labels" . | nindent 4 }}
spec:
  {{- if $sharded }}
  replicas: {{ mul .Values.shards .Values.replicas }}
  serviceName: {{ include "cdcproto.name" . }}
  podManagementPolicy: Parallel
  {{- else }}
  replicas: {{ .Values.replicas }}
  strategy:
    type: {{ ternary "RollingUpdate" "Recreate" $standbys }}
  {{- end }}
  selector:
    matchLabels: {{- include "cdcproto.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cdcproto.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/config: {{ include "cdcproto.config" . | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "cdcproto.selector" . | nindent 14 }}
      containers:
        - name: cdcproto
          image: "{{ required "image.repository is required: build sidecar/deploy/Dockerfile and push it." .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{ toJson .Values.args }}
          env:
            # As a variable, so that `kubectl exec ... -- cdcproto status` finds the file too.
            - name: CDCPROTO_CONFIG
              value: /etc/cdcproto/cdcproto.yaml
            {{- if $sharded }}
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.port }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/cdcproto, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            {{- if .Values.secretName }}
            - {name: secrets, mountPath: /run/secrets/cdcproto, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "cdcproto.name" . }}
        - name: scratch
          emptyDir:
            sizeLimit: {{ .Values.scratchSize }}
        {{- with .Values.secretName }}
        - name: secrets
          secret:
            secretName: {{ . | quote }}
            # 0440: libpq refuses a private key that everyone can read.
            defaultMode: 288
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
