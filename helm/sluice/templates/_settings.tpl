{{/* A value as sluice reads it. toJson keeps 1000000 from becoming 1e+06. */}}
{{- define "sluice.text" -}}
{{- if kindIs "string" . -}}{{ . }}
{{- else if kindIs "slice" . -}}{{ range $i, $item := . }}{{ if $i }},{{ end }}{{ include "sluice.text" $item }}{{ end }}
{{- else if not (kindIs "invalid" .) -}}{{ toJson . }}
{{- end -}}
{{- end -}}

{{/* The settings as text, in JSON, without those that are null or empty. */}}
{{- define "sluice.settings" -}}
{{- $settings := dict -}}
{{- range $name, $value := .Values.settings }}{{ with include "sluice.text" $value }}{{ $_ := set $settings $name . }}{{ end }}{{ end -}}
{{- toJson $settings -}}
{{- end -}}

{{/* The settings whose values are secret, which are read through their _FILE form. */}}
{{- define "sluice.secretSettings" -}}
^((CLICKHOUSE|KAFKA|SCHEMA_REGISTRY|NACOS)_([A-Z_]*_)?(DSN|PASSWORD|SECRET|TOKEN|SECRET_KEY)|RDKAFKA_.*(PASSWORD|SECRET|PASSPHRASE|KEY_PEM)|SCHEMA_REGISTRY_URL|PUSH_GATEWAYS)$
{{- end -}}

{{/* The settings that name a file. */}}
{{- define "sluice.fileSettings" -}}
_(TLS_CA|TLS_CERT|TLS_KEY|KEYSTORE|TRUSTSTORE|KEYTAB|CLIENT_PROPERTIES)$
{{- end -}}

{{/* The keys of the Secret that are used, with spaces between them. */}}
{{- define "sluice.secretKeys" -}}
{{- ternary .Values.secret.keys (keys .Values.secret.values) (ne .Values.secret.existing "") | sortAlpha | join " " -}}
{{- end -}}

{{/* The settings that the chart makes from other values, as YAML. */}}
{{- define "sluice.derivedSettings" -}}
HTTP_ADDR: ":{{ int .Values.monitoring.port }}"
SHUTDOWN_GRACE: {{ int .Values.shutdownGraceSeconds }}s
{{- if eq .Values.mode "scaledJob" }}
IDLE_EXIT: {{ int .Values.scaledJob.idleExitSeconds }}s
MAX_RUNTIME: {{ int .Values.scaledJob.maxRuntimeSeconds }}s
{{- else if eq .Values.mode "backfill" }}
BACKFILL_FROM: {{ include "sluice.text" .Values.backfill.from | quote }}
BACKFILL_TO: {{ include "sluice.text" .Values.backfill.to | quote }}
{{- end }}
{{- if .Values.definitions }}
CONFIG: /etc/sluice/definitions/pipelines.yaml
{{- end }}
{{- end -}}

{{- define "sluice.env" -}}
{{- range $name, $value := mergeOverwrite (include "sluice.settings" . | fromJson) (include "sluice.derivedSettings" . | fromYaml) }}
{{- with $value }}
- name: SLUICE_{{ $name }}
  {{- /* Kubernetes expands $(NAME) in a value, and reads $$ as $. */}}
  value: {{ replace "$" "$$" . | quote }}
{{- end }}
{{- end }}
{{- range include "sluice.secretKeys" . | splitList " " | compact }}
{{- if regexMatch (include "sluice.secretSettings" $) . }}
- {name: SLUICE_{{ . }}_FILE, value: /etc/sluice/secret/{{ . }}}
{{- else if regexMatch (include "sluice.fileSettings" $) . }}
- {name: SLUICE_{{ . }}, value: /etc/sluice/secret/{{ . }}}
{{- else }}
- name: SLUICE_{{ . }}
  valueFrom:
    secretKeyRef: {name: {{ include "sluice.secretName" $ | quote }}, key: {{ quote . }}}
{{- end }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end -}}
