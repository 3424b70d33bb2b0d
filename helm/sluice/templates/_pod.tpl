{{/* The pod template of every mode. */}}
{{- define "sluice.pod" -}}
{{- $secretKeys := include "sluice.secretKeys" . | splitList " " | compact -}}
{{- $annotations := deepCopy .Values.podAnnotations -}}
{{- with .Values.secret.values }}{{ $_ := set $annotations "checksum/secret" (toJson . | sha256sum) }}{{ end -}}
metadata:
  labels: {{- merge (include "sluice.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  restartPolicy: {{ get (dict "scaledJob" "OnFailure" "deployment" "Always" "backfill" "Never") .Values.mode }}
  terminationGracePeriodSeconds: {{ add .Values.shutdownGraceSeconds 15 }}
  serviceAccountName: {{ include "sluice.serviceAccount" . | quote }}
  automountServiceAccountToken: false
  # A Service named sluice would add variables that start with SLUICE_.
  enableServiceLinks: false
  {{- range $field, $value := dict "securityContext" .Values.podSecurityContext "imagePullSecrets" .Values.image.pullSecrets
    "priorityClassName" .Values.priorityClassName "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations
    "affinity" .Values.affinity "topologySpreadConstraints" .Values.topologySpreadConstraints }}
  {{- with $value }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  containers:
    - name: sluice
      {{- with .Values.image }}
      image: {{ printf "%s%s" .repository (ternary (printf "@%s" .digest) (printf ":%s" (.tag | default $.Chart.AppVersion)) (ne .digest "")) | quote }}
      imagePullPolicy: {{ .pullPolicy }}
      {{- end }}
      args: [{{ ternary "backfill" "run" (eq .Values.mode "backfill") }}]
      env: {{- include "sluice.env" . | trim | nindent 8 }}
      ports:
        - {name: metrics, containerPort: {{ int .Values.monitoring.port }}, protocol: TCP}
      livenessProbe:
        httpGet: {path: /healthz, port: metrics}
        periodSeconds: 20
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: /readyz, port: metrics}
        periodSeconds: 5
        timeoutSeconds: 5
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{- .Values.resources | default dict | toYaml | nindent 8 }}
      securityContext: {{- .Values.securityContext | default dict | toYaml | nindent 8 }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $secretKeys }}
        - {name: secret, mountPath: /etc/sluice/secret, readOnly: true}
        {{- end }}
        {{- if .Values.definitions }}
        - {name: definitions, mountPath: /etc/sluice/definitions, readOnly: true}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: tmp
      emptyDir: {medium: Memory, sizeLimit: 16Mi}
    {{- with $secretKeys }}
    - name: secret
      secret:
        secretName: {{ include "sluice.secretName" $ | quote }}
        items:
          {{- range . }}
          - {key: {{ quote . }}, path: {{ quote . }}}
          {{- end }}
    {{- end }}
    {{- if .Values.definitions }}
    - name: definitions
      configMap: {name: {{ include "sluice.fullname" . | quote }}}
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
