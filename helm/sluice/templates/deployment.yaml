{{- if eq .Values.mode "deployment" -}}
apiVersion: apps/v1
kind: Deployment
{{ include "sluice.metadata" (dict "root" .) }}
spec:
  {{- if not .Values.deployment.autoscale }}
  replicas: {{ int .Values.deployment.replicas }}
  {{- end }}
  # An old worker goes only when its successor has passed its checks.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "sluice.selector" . | nindent 6 }}
  template: {{- include "sluice.pod" . | nindent 4 }}
{{- if .Values.deployment.autoscale }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
{{ include "sluice.metadata" (dict "root" . "annotations" (ternary (dict "autoscaling.keda.sh/paused-replicas" "0") (dict) .Values.keda.paused)) }}
spec:
  scaleTargetRef: {name: {{ include "sluice.fullname" . | quote }}}
  pollingInterval: {{ int .Values.keda.pollingIntervalSeconds }}
  cooldownPeriod: {{ int .Values.deployment.cooldownSeconds }}
  minReplicaCount: {{ int .Values.keda.minWorkers }}
  maxReplicaCount: {{ int .Values.keda.maxWorkers }}
  triggers: {{- include "sluice.triggers" . | trim | nindent 4 }}
{{- end }}
{{- end }}
