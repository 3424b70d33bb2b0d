{{- define "sluice.usesKeda" -}}
{{- if or (eq .Values.mode "scaledJob") (and (eq .Values.mode "deployment") .Values.deployment.autoscale) }}true{{ end -}}
{{- end -}}

{{/* What KEDA must know of the pipeline, as JSON, worked out as sluice works it out. */}}
{{- define "sluice.kedaView" -}}
{{- $settings := include "sluice.settings" . | fromJson -}}
{{- $text := dict -}}
{{- range $name := list "TOPICS" "TABLE" "PIPELINE" "START" "KAFKA_BROKERS" "KAFKA_GROUP" "KAFKA_TLS" "KAFKA_TLS_SKIP_HOSTNAME_CHECK" "KAFKA_SASL_MECHANISM" "KAFKA_AWS_REGION" -}}
{{- $_ := set $text $name (get $settings $name | trim) -}}
{{- end -}}
{{- $secretKeys := include "sluice.secretKeys" . | splitList " " | compact -}}

{{- $pipeline := $text.PIPELINE | default (regexFind "^\\w+\\.\\w+$" $text.TABLE) -}}
{{- $group := $text.KAFKA_GROUP | default (ternary (printf "sluice.%s" $pipeline) "" (ne $pipeline "")) -}}

{{- /* A trigger with no topic watches all that the group has commits for. */ -}}
{{- $topics := .Values.keda.topics -}}
{{- $pattern := false -}}
{{- /* As in sluice, commas and line ends part a list, but for a comma in a pattern's braces. */ -}}
{{- range regexFindAll "(\\{[^}]*\\}|[^,\\n])+" $text.TOPICS -1 -}}
{{- if hasPrefix "^" (trim .) }}{{ $pattern = true }}{{ else if trim . }}{{ $topics = append $topics (trim .) }}{{ end -}}
{{- end -}}
{{- if and $pattern (not .Values.keda.topics) }}{{ $topics = list "" }}{{ end -}}

{{- $mechanism := lower $text.KAFKA_SASL_MECHANISM -}}
{{- $sasl := get (dict "plain" "plaintext" "scram-sha-256" "scram_sha256" "scram-sha-512" "scram_sha512") $mechanism -}}
{{- $msk := eq $mechanism "aws-msk-iam" -}}
{{- $on := "^(?i:true|t|1|yes|on)$" -}}
{{- $anyHost := regexMatch $on $text.KAFKA_TLS_SKIP_HOSTNAME_CHECK -}}
{{- $tls := or (regexMatch $on $text.KAFKA_TLS) $anyHost $msk -}}
{{- $tlsFiles := list -}}
{{- range concat (keys $settings) $secretKeys | sortAlpha -}}
{{- if regexMatch "^KAFKA_TLS_(CA|CERT|KEY|KEYSTORE|TRUSTSTORE)$" . }}{{ $tls = true }}{{ $tlsFiles = append $tlsFiles . }}{{ end -}}
{{- end -}}

{{- /* The key of the Secret for each of KEDA's parameters. */ -}}
{{- $parameters := dict -}}
{{- range $key, $parameter := dict "KAFKA_USERNAME" "username" "KAFKA_PASSWORD" "password"
  "KAFKA_TLS_CA" "ca" "KAFKA_TLS_CERT" "cert" "KAFKA_TLS_KEY" "key" "KAFKA_TLS_KEY_PASSWORD" "keyPassword" -}}
{{- if has $key $secretKeys }}{{ $_ := set $parameters $parameter $key }}{{ end -}}
{{- end -}}
{{- /* sluice finds the key in the certificate's file, where KEDA must be told. */ -}}
{{- if and $parameters.cert (not $parameters.key) }}{{ $_ := set $parameters "key" $parameters.cert }}{{ end -}}

{{- $region := $text.KAFKA_AWS_REGION -}}
{{- if and $msk (not $region) -}}
{{- $region = regexFind "\\.kafka(-serverless)?\\.[a-z0-9-]+\\.amazonaws\\.com" $text.KAFKA_BROKERS | trimSuffix ".amazonaws.com" | splitList "." | last -}}
{{- range $name := list "AWS_REGION" "AWS_DEFAULT_REGION" }}{{ range $.Values.extraEnv -}}
{{- if eq .name $name }}{{ $region = $region | default .value }}{{ end -}}
{{- end }}{{ end -}}
{{- end -}}

{{- dict "text" $text "pipeline" $pipeline "group" $group "topics" (uniq $topics) "mechanism" $mechanism "sasl" $sasl "msk" $msk
  "region" $region "tls" $tls "anyHost" $anyHost "tlsFiles" $tlsFiles "parameters" $parameters | toJson -}}
{{- end -}}

{{/*
The brokers as KEDA must dial them: with no scheme, with a port, and from its own namespace.
A short name stays beside its long form, since it may be no Service's. KEDA tries each.
*/}}
{{- define "sluice.kedaBrokers" -}}
{{- $brokers := list -}}
{{- range regexFindAll "[^,\\s]+" (include "sluice.kedaView" . | fromJson).text.KAFKA_BROKERS -1 -}}
{{- $broker := regexReplaceAll "^.*://" . "" | trimSuffix "/" -}}
{{- if not (regexMatch ":\\d+$" $broker) }}{{ $broker = printf "%s:9092" $broker }}{{ end -}}
{{- if and (regexMatch "^([a-z][a-z0-9-]*-\\d+\\.)?[a-z][a-z0-9-]*:" $broker) (not (hasPrefix "localhost:" $broker)) -}}
{{- $brokers = append $brokers (replace ":" (printf ".%s.svc:" $.Release.Namespace) $broker) -}}
{{- end -}}
{{- $brokers = append $brokers $broker -}}
{{- end -}}
{{- join "," $brokers -}}
{{- end -}}

{{/*
KEDA adds a ScaledJob's minReplicaCount to what the lag asks for. Beside a single trigger, a
trigger by the clock is a true floor: the larger wins. Several must be summed, so they have none.
*/}}
{{- define "sluice.hasFloor" -}}
{{- if and (eq .Values.mode "scaledJob") (gt (int .Values.keda.minWorkers) 0) (not .Values.keda.extraTriggers) -}}
{{- if eq (len (include "sluice.kedaView" . | fromJson).topics) 1 }}true{{ end -}}
{{- end -}}
{{- end -}}

{{/* KEDA cannot skip the check of the host's name alone, so a person must choose. */}}
{{- define "sluice.hostCheckProblem" -}}
{{- $view := include "sluice.kedaView" . | fromJson -}}
{{- if and $view.topics $view.anyHost (not (hasKey .Values.keda.triggerMetadata "unsafeSsl")) (not .Values.keda.triggerMetadata.bootstrapServers) -}}
KEDA cannot skip only the host name check: set keda.triggerMetadata.unsafeSsl to true for no check at all, or to false if the brokers' names are right
{{- end -}}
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
{{- /* A release that runs may not need the skip, so its upgrade only gets a note. */ -}}
{{- if .Release.IsInstall }}
{{ include "sluice.hostCheckProblem" . }}
{{- end -}}
{{- if and $view.msk (not $view.region) (not .Values.keda.triggerMetadata.awsRegion) }}
KEDA needs the region for aws-msk-iam, and the brokers' names do not give it: set settings.KAFKA_AWS_REGION
{{- end -}}
{{- if not .Values.keda.triggerAuthentication -}}
{{- if $view.msk -}}
{{- if and .Values.serviceAccount.create (not (hasKey .Values.serviceAccount.annotations "eks.amazonaws.com/role-arn")) }}
KEDA needs a role for aws-msk-iam: give serviceAccount.annotations eks.amazonaws.com/role-arn, or set keda.triggerAuthentication
{{- end -}}
{{- else if has $view.mechanism (list "gssapi" "oauthbearer") }}
KEDA has its own parameters for {{ $view.mechanism }}: name a TriggerAuthentication in keda.triggerAuthentication
{{- else if and $view.mechanism (not $view.sasl) }}
KEDA does not know the KAFKA_SASL_MECHANISM {{ quote $view.mechanism }}: use plain, scram-sha-256 or scram-sha-512
{{- else if and $view.mechanism (not (and $view.parameters.username $view.parameters.password)) }}
KEDA needs both KAFKA_USERNAME and KAFKA_PASSWORD, in secret
{{- else if and (not $view.mechanism) $view.parameters.password }}
KEDA needs KAFKA_SASL_MECHANISM, in settings
{{- end -}}
{{- range $view.tlsFiles }}{{ if not (has . (values $view.parameters)) }}
KEDA cannot read {{ . }}: put PEM in secret as KAFKA_TLS_CA, KAFKA_TLS_CERT and KAFKA_TLS_KEY, or set keda.triggerAuthentication
{{- end }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/*
Whether the trigger must name MSK's token provider. Before 2.20, KEDA refuses one in both places,
so a TriggerAuthentication of the user's that holds the login, and cannot be read, gets the say.
*/}}
{{- define "sluice.lacksTokenProvider" -}}
{{- $name := .Values.keda.triggerAuthentication -}}
{{- $found := and $name (lookup "keda.sh/v1alpha1" "TriggerAuthentication" .Release.Namespace $name) -}}
{{- if $found -}}
{{- if not (contains "saslTokenProvider" (toJson $found.spec)) }}true{{ end -}}
{{- else if or (not $name) .Values.keda.triggerMetadata.sasl }}true{{ end -}}
{{- end -}}

{{- define "sluice.triggers" -}}
{{- $view := include "sluice.kedaView" . | fromJson -}}
{{- /*
With no commit, "earliest" counts a whole partition as lag, and "latest" counts 1.
That starts one worker, which fixes the start and commits it. Both need
scaleToZeroOnInvalidOffset off. A trigger with no topic needs it on: until the group's
first commit, KEDA looks at every topic of the cluster. excludePersistentLag could keep jobs from starting.
The version is the oldest that sluice supports: KEDA's default is below Kafka 4's baseline.
*/ -}}
{{- $floor := eq (include "sluice.hasFloor" .) "true" -}}
{{- $metadata := dict
  "bootstrapServers" (include "sluice.kedaBrokers" .)
  "consumerGroup" $view.group
  "lagThreshold" (include "sluice.text" .Values.keda.lagPerWorker)
  "activationLagThreshold" (ternary (mul .Values.keda.minWorkers .Values.keda.lagPerWorker) 0 $floor | toString)
  "version" "2.2.0"
  "offsetResetPolicy" (ternary "earliest" "latest" (has (lower $view.text.START) (list "" "earliest")))
  "scaleToZeroOnInvalidOffset" (has "" $view.topics | toString)
  "excludePersistentLag" "false"
  "allowIdleConsumers" "false" -}}
{{- /* KEDA refuses sasl or tls in both places, so a TriggerAuthentication of the user's gets the say. */ -}}
{{- if not .Values.keda.triggerAuthentication -}}
{{- with $view.sasl }}{{ $_ := set $metadata "sasl" . }}{{ end -}}
{{- if $view.msk }}{{ $_ := set $metadata "sasl" "oauthbearer" }}{{ end -}}
{{- if $view.tls }}{{ $_ := set $metadata "tls" "enable" }}{{ end -}}
{{- end -}}
{{- if and $view.msk (include "sluice.lacksTokenProvider" .) }}{{ $_ := set $metadata "saslTokenProvider" "aws_msk_iam" }}{{ end -}}
{{- with $view.region }}{{ $_ := set $metadata "awsRegion" . }}{{ end -}}
{{- range $name, $value := .Values.keda.triggerMetadata }}{{ $_ := set $metadata $name (include "sluice.text" $value) }}{{ end -}}
{{- $authentication := .Values.keda.triggerAuthentication | default (ternary "" (include "sluice.fullname" .) (and (empty $view.parameters) (not $view.msk))) -}}
{{- range $topic := $view.topics }}
- type: kafka
  {{- /* KEDA's metrics carry this name, from which the alerts take the pipeline's. */}}
  name: {{ printf "sluice/%s/%s" ($view.pipeline | default $view.group) $topic | quote }}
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
{{- if $floor }}
- type: cron
  metadata: {timezone: UTC, start: 0 0 1 1 *, end: 59 23 31 12 *, desiredReplicas: {{ int .Values.keda.minWorkers | quote }}}
{{- end }}
{{- with .Values.keda.extraTriggers }}
{{ toYaml . }}
{{- end }}
{{- end -}}
