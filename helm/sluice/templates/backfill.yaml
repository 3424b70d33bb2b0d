{{- if eq .Values.mode "backfill" -}}
apiVersion: batch/v1
kind: Job
{{ include "sluice.metadata" (dict "root" . "name" (include "sluice.backfillName" .)) }}
spec:
  # A pod exits 0 only when the whole range is loaded, so no count of completions is needed.
  parallelism: {{ int .Values.backfill.parallelism }}
  backoffLimit: {{ int .Values.backfill.backoffLimit }}
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # A wrong setting or a halt needs a person, not another try.
      - action: FailJob
        onExitCodes: {containerName: sluice, operator: In, values: [2, 3]}
  template: {{- include "sluice.pod" . | nindent 4 }}
{{- end }}
