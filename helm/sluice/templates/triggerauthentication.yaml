{{- if and (include "sluice.usesKeda" .) (not .Values.keda.triggerAuthentication) -}}
{{- with (include "sluice.kedaView" . | fromJson).parameters -}}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
{{ include "sluice.metadata" (dict "root" $) }}
spec:
  secretTargetRef:
    {{- range $key, $parameter := . }}
    - {parameter: {{ $parameter }}, name: {{ include "sluice.secretName" $ | quote }}, key: {{ $key }}}
    {{- end }}
{{- end }}
{{- end }}
