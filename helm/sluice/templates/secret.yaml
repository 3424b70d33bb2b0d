{{- with .Values.secret.values -}}
apiVersion: v1
kind: Secret
{{ include "sluice.metadata" (dict "root" $) }}
data:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
