{{- define "sluice.usesKeda" -}}
{{- if or (eq .Values.mode "scaledJob") (and (eq .Values.mode "deployment") .Values.deployment.autoscale) }}true{{ end -}}
{{- end -}}

{{/* What KEDA must know of the pipeline, as JSON, worked out as sluice works it out. */}}
{{- define "sluice.kedaView" -}}
{{- $settings := include "sluice.settings" . | fromJson -}}
{{- $text := dict -}}
{{- range $name := list "TOPICS" "TABLE" "PIPELINE" "START" "KAFKA_BROKERS" "KAFKA_GROUP" "KAFKA_TLS" "KAFKA_SASL_MECHANISM" "KAFKA_AWS_REGION" -}}
{{- $_ := set $text $name (get $settings $name | trim) -}}
{{- end -}}
{{- $secretKeys := include "sluice.secretKeys" . | splitList " " | compact -}}

{{- $pipeline := $text.PIPELINE | default (regexFind "^\\w+\\.\\w+$" $text.TABLE) -}}
{{- $group := $text.KAFKA_GROUP | default (ternary (printf "sluice.%s" $pipeline) "" (ne $pipeline "")) -}}

{{- /* A trigger with no topic watches all that the group has commits for. */ -}}
{{- $topics := .Values.keda.topics -}}
{{- range regexSplit "\\s*,\\s*" $text.TOPICS -1 | compact -}}
{{- if not (hasPrefix "^" .) }}{{ $topics = append $topics . }}{{ end -}}
{{- end -}}
{{- $pattern := regexMatch "(^|,)\\s*\\^" $text.TOPICS -}}
{{- if and $pattern (not .Values.keda.topics) }}{{ $topics = list "" }}{{ end -}}

{{- $mechanism := lower $text.KAFKA_SASL_MECHANISM -}}
{{- $sasl := get (dict "plain" "plaintext" "scram-sha-256" "scram_sha256" "scram-sha-512" "scram_sha512") $mechanism -}}
{{- $tls := or (regexMatch "^(?i:true|t|1|yes|on)$" $text.KAFKA_TLS) (eq $mechanism "aws-msk-iam") -}}
{{- $tlsFiles := list -}}
{{- range concat (keys $settings) $secretKeys | sortAlpha -}}
{{- if regexMatch "^KAFKA_TLS_(CA|CERT|KEY|KEYSTORE|TRUSTSTORE)$" . }}{{ $tls = true }}{{ $tlsFiles = append $tlsFiles . }}{{ end -}}
{{- end -}}

{{- $parameters := dict -}}
{{- range $key, $parameter := dict "KAFKA_USERNAME" "username" "KAFKA_PASSWORD" "password"
  "KAFKA_TLS_CA" "ca" "KAFKA_TLS_CERT" "cert" "KAFKA_TLS_KEY" "key" "KAFKA_TLS_KEY_PASSWORD" "keyPassword" -}}
{{- if has $key $secretKeys }}{{ $_ := set $parameters $key $parameter }}{{ end -}}
{{- end -}}

{{- dict "text" $text "group" $group "topics" (uniq $topics) "mechanism" $mechanism "sasl" $sasl
  "tls" $tls "tlsFiles" $tlsFiles "parameters" $parameters | toJson -}}
{{- end -}}

{{/* A line for each reason why KEDA could not see the lag. */}}
{{- define "sluice.kedaProblems" -}}
{{- $view := include "sluice.kedaView" . | fromJson -}}
{{- if not $view.topics -}}
{{- if not .Values.keda.extraTriggers }}
KEDA has no topic to watch: set settings.TOPICS, keda.topics or keda.extraTriggers, or use mode deployment
{{- end -}}
{{- else -}}
{{- if not $view.text.KAFKA_BROKERS }}
KEDA needs KAFKA_BROKERS, in settings
{{- end -}}
{{- if not $view.group }}
KEDA needs the group's name: write settings.TABLE as db.table, or set settings.PIPELINE or settings.KAFKA_GROUP
{{- end -}}
{{- if and (has "" $view.topics) (eq (int .Values.keda.minWorkers) 0) }}
KEDA cannot match a pattern, so no worker would ever start: list keda.topics, or set keda.minWorkers to 1
{{- end -}}
{{- range include "sluice.secretKeys" . | splitList " " -}}
{{- if hasKey $view.text . }}
KEDA's triggers are made from {{ . }}: move it from secret to settings
{{- end -}}
{{- end -}}
{{- if not .Values.keda.triggerAuthentication -}}
{{- if has $view.mechanism (list "gssapi" "oauthbearer" "aws-msk-iam") }}
KEDA has its own parameters for {{ $view.mechanism }}: name a TriggerAuthentication in keda.triggerAuthentication
{{- else if and $view.mechanism (not $view.sasl) }}
KEDA does not know the KAFKA_SASL_MECHANISM {{ quote $view.mechanism }}: use plain, scram-sha-256 or scram-sha-512
{{- else if and $view.mechanism (not (and $view.parameters.KAFKA_USERNAME $view.parameters.KAFKA_PASSWORD)) }}
KEDA needs both KAFKA_USERNAME and KAFKA_PASSWORD, in secret
{{- else if and (not $view.mechanism) $view.parameters.KAFKA_PASSWORD }}
KEDA needs KAFKA_SASL_MECHANISM, in settings
{{- end -}}
{{- range $view.tlsFiles }}{{ if not (hasKey $view.parameters .) }}
KEDA cannot read {{ . }}: put PEM in secret as KAFKA_TLS_CA, KAFKA_TLS_CERT and KAFKA_TLS_KEY, or set keda.triggerAuthentication
{{- end }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "sluice.triggers" -}}
{{- $view := include "sluice.kedaView" . | fromJson -}}
{{- /*
With no commit, "earliest" counts a whole partition as lag, and "latest" counts 1.
That starts one worker, which fixes the start and commits it. Both need
scaleToZeroOnInvalidOffset off. excludePersistentLag could keep jobs from starting.
The version is the oldest that sluice supports: KEDA's default is below Kafka 4's baseline.
*/ -}}
{{- $metadata := dict
  "bootstrapServers" (nospace $view.text.KAFKA_BROKERS)
  "consumerGroup" $view.group
  "lagThreshold" (include "sluice.text" .Values.keda.lagPerWorker)
  "activationLagThreshold" "0"
  "version" "2.2.0"
  "offsetResetPolicy" (ternary "earliest" "latest" (has (lower $view.text.START) (list "" "earliest")))
  "scaleToZeroOnInvalidOffset" "false"
  "excludePersistentLag" "false"
  "allowIdleConsumers" "false" -}}
{{- /* KEDA refuses sasl or tls in both places, so a TriggerAuthentication of the user's gets the say. */ -}}
{{- if not .Values.keda.triggerAuthentication -}}
{{- with $view.sasl }}{{ $_ := set $metadata "sasl" . }}{{ end -}}
{{- if $view.tls }}{{ $_ := set $metadata "tls" "enable" }}{{ end -}}
{{- end -}}
{{- with $view.text.KAFKA_AWS_REGION }}{{ $_ := set $metadata "awsRegion" . }}{{ end -}}
{{- range $name, $value := .Values.keda.triggerMetadata }}{{ $_ := set $metadata $name (include "sluice.text" $value) }}{{ end -}}
{{- $authentication := .Values.keda.triggerAuthentication | default (ternary "" (include "sluice.fullname" .) (empty $view.parameters)) -}}
{{- range $topic := $view.topics }}
- type: kafka
  metadata:
    {{- with $topic }}
    topic: {{ quote . }}
    {{- end }}
    {{- range $name, $value := $metadata }}
    {{ quote $name }}: {{ quote $value }}
    {{- end }}
  {{- with $authentication }}
  authenticationRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- with .Values.keda.extraTriggers }}
{{ toYaml . }}
{{- end }}
{{- end -}}
