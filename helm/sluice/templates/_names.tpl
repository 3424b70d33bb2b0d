{{/* Short enough for KEDA's "keda-hpa-" before it, and a backfill's suffix after it. */}}
{{- define "sluice.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-sluice" .Release.Name) (contains "sluice" .Release.Name) -}}
{{- $name = .Values.fullnameOverride | default $name -}}
{{- if gt (len $name) 45 -}}
{{- $name = printf "%s-%s" (trunc 38 $name | trimAll "-.") (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "sluice.selector" -}}
app.kubernetes.io/name: sluice
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* An object's metadata. Takes root, and optionally name, labels and annotations. */}}
{{- define "sluice.metadata" -}}
{{- $labels := include "sluice.selector" .root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" .root.Release.Service -}}
{{- $_ := set $labels "helm.sh/chart" (printf "sluice-%s" .root.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-._") -}}
metadata:
  name: {{ .name | default (include "sluice.fullname" .root) | quote }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- merge $labels (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{- define "sluice.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "sluice.fullname" .) "default" .Values.serviceAccount.create) -}}
{{- end -}}

{{- define "sluice.secretName" -}}
{{- .Values.secret.existing | default (include "sluice.fullname" .) -}}
{{- end -}}

{{/* A Job's template cannot change, so another one gets another name. It resumes all the same. */}}
{{- define "sluice.backfillName" -}}
{{- printf "%s-backfill-%s" (include "sluice.fullname" .) (include "sluice.pod" . | sha256sum | trunc 6) -}}
{{- end -}}
