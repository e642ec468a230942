{{- define "cdcproto.name" -}}
{{- ternary .Release.Name (printf "%s-cdcproto" .Release.Name) (contains "cdcproto" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "cdcproto.selector" -}}
app.kubernetes.io/name: cdcproto
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "cdcproto.labels" -}}
{{ include "cdcproto.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- /* Fails if a value in .tree is a password, or a URL that holds one. A ${VARIABLE} is neither. */ -}}
{{- define "cdcproto.refuseSecrets" -}}
{{- range $key, $value := .tree }}
  {{- $path := printf "%s.%s" $.path $key }}
  {{- if kindIs "map" $value }}
    {{- include "cdcproto.refuseSecrets" (dict "tree" $value "path" $path) }}
  {{- else if $value }}
    {{- $text := regexReplaceAll "\\$\\{\\w+\\}" (toString $value) "" }}
    {{- $secretKey := regexMatch "(?i)(password|token|secret|key\\.pem|authorization|api-key)$" $path }}
    {{- $inUrl := regexMatch "(?i)://[^/@:]*:[^/@]+@|(password|pwd)=[^;& ]" $text }}
    {{- if or $inUrl (and $secretKey (eq $text (toString $value))) }}
      {{- fail (printf "%s holds a secret, which a ConfigMap would show. Put it in the Secret that secretName names and use a key ending in _file, or use ${VARIABLE} with env." $path) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "cdcproto.config" -}}
{{- include "cdcproto.refuseSecrets" (dict "tree" .Values.config "path" "config") }}
{{- $name := .Values.config.name | default (regexReplaceAll "[.-]" .Release.Name "_") }}
{{- $config := mergeOverwrite (deepCopy .Values.config) (dict "name" $name "http" (dict "listen" (printf "%s:%d" .Values.listenAddress (int .Values.port)))) }}
{{- if gt (int .Values.shards) 1 }}
  {{- /* Each shard is a pipeline with a name and a state of its own, but topics keep the common name. */ -}}
  {{- $shard := dict "name" (printf "%s_${SHARD}" $name) "source" (dict "shard" (printf "${SHARD}/%d" (int .Values.shards))) }}
  {{- $config = mergeOverwrite (dict "defaults" (dict "topic" "{name}.{schema}.{table}")) $config $shard }}
  {{- toYaml $config | replace "{name}" $name }}
{{- else }}
  {{- toYaml $config }}
{{- end }}
{{- end }}
