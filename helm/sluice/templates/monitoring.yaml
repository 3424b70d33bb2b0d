{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "sluice.metadata" (dict "root" . "labels" $monitoring.labels) }}
spec:
  selector:
    matchLabels: {{- include "sluice.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "sluice.metadata" (dict "root" . "labels" $monitoring.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{ include "sluice.metadata" (dict "root" . "name" (printf "%s-dashboard" (include "sluice.fullname" .))
  "labels" (merge (deepCopy $monitoring.labels) (dict "grafana_dashboard" "1"))) }}
data:
  sluice.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
