{{- if eq .Values.mode "scaledJob" -}}
{{- $floor := eq (include "sluice.hasFloor" .) "true" -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
{{ include "sluice.metadata" (dict "root" . "annotations" (ternary (dict "autoscaling.keda.sh/paused" "true") (dict) .Values.keda.paused)) }}
spec:
  pollingInterval: {{ int .Values.keda.pollingIntervalSeconds }}
  minReplicaCount: {{ ternary 0 (int .Values.keda.minWorkers) $floor }}
  maxReplicaCount: {{ int .Values.keda.maxWorkers }}
  successfulJobsHistoryLimit: {{ int .Values.scaledJob.successfulJobsHistoryLimit }}
  failedJobsHistoryLimit: {{ int .Values.scaledJob.failedJobsHistoryLimit }}
  # Any other rollout deletes the running jobs at each change.
  rollout: {strategy: gradual}
  # The other strategies start more consumers than the lag asks for. Lags are
  # summed, since each worker loads all the topics.
  scalingStrategy: {strategy: default, multipleScalersCalculation: {{ ternary "max" "sum" $floor }}}
  triggers: {{- include "sluice.triggers" . | trim | nindent 4 }}
  jobTargetRef:
    # A halt or a wrong setting leaves the lag standing, so KEDA would replace a
    # failed job at every poll. Instead the container restarts in place, under
    # Kubernetes's back-off, and the job counts as running. Only the deadline ends
    # it, so that its successor gets the mended settings.
    backoffLimit: 1000000
    activeDeadlineSeconds: {{ add .Values.scaledJob.maxRuntimeSeconds .Values.shutdownGraceSeconds 300 }}
    template: {{- include "sluice.pod" . | nindent 6 }}
{{- end }}
