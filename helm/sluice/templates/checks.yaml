{{- /* Renders nothing. It refuses, all at once, the values that could only give failing pods. */ -}}
{{- $problems := list -}}
{{- $settings := include "sluice.settings" . | fromJson -}}
{{- $secretKeys := include "sluice.secretKeys" . | splitList " " | compact -}}
{{- $given := concat (keys $settings) $secretKeys -}}
{{- range .Values.extraEnv }}{{ $given = append $given (.name | default "" | trimPrefix "SLUICE_") }}{{ end -}}
{{- $has := dict -}}
{{- range $given }}{{ $_ := set $has (trimSuffix "_FILE" .) true }}{{ end -}}

{{- if not .Values.image.repository -}}
{{- $problems = append $problems "image.repository must name where you pushed the image" -}}
{{- end -}}
{{- if and .Values.secret.existing .Values.secret.values -}}
{{- $problems = append $problems "secret.existing and secret.values are both set: choose one" -}}
{{- end -}}

{{- /* Without TOPICS, the pipelines are defined elsewhere. */ -}}
{{- $needed := list "CLICKHOUSE_DSN" -}}
{{- if or .Values.definitions $has.CONFIG $has.NACOS_ADDR }}{{ $needed = list -}}
{{- else if $has.TOPICS }}{{ $needed = list "CLICKHOUSE_DSN" "KAFKA_BROKERS" "TABLE" -}}
{{- else if $has.TABLE }}{{ $needed = list "CLICKHOUSE_DSN" "KAFKA_BROKERS" "TOPICS" -}}
{{- end -}}
{{- if $has.KAFKA_CLIENT_PROPERTIES }}{{ $needed = without $needed "KAFKA_BROKERS" }}{{ end -}}
{{- range $needed }}{{ if not (hasKey $has .) -}}
{{- $problems = append $problems (printf "%s is needed, in %s" . (ternary "secret" "settings" (eq . "CLICKHOUSE_DSN"))) -}}
{{- end }}{{ end -}}

{{- $owners := dict "HTTP_ADDR" "monitoring.port" "SHUTDOWN_GRACE" "shutdownGraceSeconds" "BACKFILL_FROM" "backfill.from" "BACKFILL_TO" "backfill.to"
  "IDLE_EXIT" "scaledJob.idleExitSeconds" "MAX_RUNTIME" "scaledJob.maxRuntimeSeconds" -}}
{{- range $given | uniq | sortAlpha -}}
{{- if hasKey $owners . -}}
{{- $problems = append $problems (printf "%s is set by the chart: use %s" . (get $owners .)) -}}
{{- else if hasPrefix "SLUICE_" . -}}
{{- $problems = append $problems (printf "%s must be written without SLUICE_" .) -}}
{{- else if and (hasKey $settings .) (has . $secretKeys) -}}
{{- $problems = append $problems (printf "%s is both in settings and in secret: choose one" .) -}}
{{- else if and (hasKey $settings .) (regexMatch (include "sluice.secretSettings" $) .) -}}
{{- /* A list of URLs is secret only if it holds a password. */ -}}
{{- if or (not (regexMatch "_(URL|GATEWAYS)$" .)) (contains "@" (get $settings .)) -}}
{{- $problems = append $problems (printf "%s is secret: move it from settings to secret" .) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- if and (eq .Values.mode "backfill") (not (include "sluice.text" .Values.backfill.from)) -}}
{{- $problems = append $problems "backfill.from is needed: earliest or a TIME" -}}
{{- end -}}
{{- if gt (int .Values.keda.minWorkers) (int .Values.keda.maxWorkers) -}}
{{- $problems = append $problems "keda.minWorkers is above keda.maxWorkers" -}}
{{- end -}}
{{- if and .Values.monitoring.podMonitor $has.PUSH_GATEWAYS -}}
{{- $problems = append $problems "monitoring.podMonitor and PUSH_GATEWAYS would count everything twice: choose one" -}}
{{- end -}}
{{- if include "sluice.usesKeda" . -}}
{{- $problems = concat $problems (include "sluice.kedaProblems" . | splitList "\n" | compact) -}}
{{- end -}}

{{- with $problems }}{{ fail (printf "\n- %s" (join "\n- " .)) }}{{ end -}}
