{{- if and (include "sluice.usesKeda" .) (not .Values.keda.triggerAuthentication) -}}
{{- $view := include "sluice.kedaView" . | fromJson -}}
{{- if or $view.parameters $view.msk -}}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
{{ include "sluice.metadata" (dict "root" .) }}
spec:
  {{- if $view.msk }}
  podIdentity: {provider: aws, identityOwner: workload}
  {{- end }}
  {{- with $view.parameters }}
  secretTargetRef:
    {{- range $parameter, $key := . }}
    - {parameter: {{ $parameter }}, name: {{ include "sluice.secretName" $ | quote }}, key: {{ $key }}}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
