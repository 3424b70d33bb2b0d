{{- with .Values.definitions -}}
apiVersion: v1
kind: ConfigMap
{{ include "sluice.metadata" (dict "root" $) }}
data:
  pipelines.yaml: {{ quote . }}
{{- end }}
