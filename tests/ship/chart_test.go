//go:build chart

package ship

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/infra/config"
)

func TestChartExamplesLintAndNameRealSettings(t *testing.T) {
	t.Parallel()
	catalog := config.NewCatalog()
	for _, name := range examples(t) {
		succeed(t, helm(t, "", "lint", "--strict", chart, "-f", example(name)))
		for setting := range render(t, name, nil).pod(t).env() {
			_, found := catalog.Find(setting)
			require.True(t, found, "%s sets %s, which sluice does not know", name, setting)
		}
	}
}

func TestChartFollowsKEDA(t *testing.T) {
	t.Parallel()
	release := render(t, "scaledjob", nil)
	triggers := as[[]trigger](t, release.find("ScaledJob", "spec.triggers"))
	require.Len(t, triggers, 2)
	for i, topic := range []string{"orders", "refunds"} {
		require.Equal(t, trigger{Type: "kafka", Name: "sluice/shop.orders/" + topic, Metadata: map[string]string{
			"bootstrapServers": "kafka-0.kafka.streams.svc:9092,kafka-1.kafka.streams.svc:9092",
			"consumerGroup":    "sluice.shop.orders", "topic": topic, "version": "2.2.0",
			"lagThreshold": "500000", "activationLagThreshold": "0", "offsetResetPolicy": "earliest",
			"scaleToZeroOnInvalidOffset": "false", "excludePersistentLag": "false", "allowIdleConsumers": "false",
		}}, triggers[i])
	}
	require.Equal(t, "gradual", release.find("ScaledJob", "spec.rollout.strategy"))
	require.Equal(t, "default", release.find("ScaledJob", "spec.scalingStrategy.strategy"))

	pod := release.pod(t)
	require.Equal(t, "900s", pod.env()["MAX_RUNTIME"])
	require.Equal(t, "75s", pod.env()["SHUTDOWN_GRACE"])
	require.Greater(t, pod.TerminationGracePeriodSeconds, 75+5, "the last push comes after the last batch")
	require.Greater(t, release.find("ScaledJob", "spec.jobTargetRef.activeDeadlineSeconds"), 900+75)

	// A job that fails must stay KEDA's "running", or it is replaced at every poll.
	require.Equal(t, "OnFailure", pod.RestartPolicy)
	require.Greater(t, release.find("ScaledJob", "spec.jobTargetRef.backoffLimit"), 100)
}

func TestChartNamesTheGroupAsSluiceDoes(t *testing.T) {
	t.Parallel()
	for group, settings := range map[string]tree{"sluice.p": {"PIPELINE": "p", "TABLE": "t"}, "g": {"PIPELINE": "p", "KAFKA_GROUP": "g"}} {
		triggers := as[[]trigger](t, render(t, "scaledjob", tree{"settings": settings}).find("ScaledJob", "spec.triggers"))
		require.Equal(t, group, triggers[0].Metadata["consumerGroup"])
	}
}

func TestChartWatchesPatterns(t *testing.T) {
	t.Parallel()
	topics := func(more tree) (names []string) {
		for _, trigger := range as[[]trigger](t, render(t, "autoscaled", more).find("ScaledObject", "spec.triggers")) {
			names = append(names, trigger.Metadata["topic"])
		}
		return names
	}
	require.Equal(t, []string{""}, topics(nil))
	require.Equal(t, []string{""}, topics(tree{"settings": tree{"TOPICS": `^logs-\d{1,3}`}}))
	require.Equal(t, []string{"a", "b"}, topics(tree{"settings": tree{"TOPICS": "a\r\nb,\n"}}))
	require.Equal(t, "true", firstTrigger(t, "autoscaled", nil).Metadata["scaleToZeroOnInvalidOffset"], "or every topic of the cluster is lag")
	require.Equal(t, []string{"logs.a", "audit"}, topics(tree{
		"settings": tree{"TOPICS": "^logs.*, audit"}, "keda": tree{"minWorkers": 0, "topics": []string{"logs.a"}},
	}))
}

func TestChartSharesOneSecretWithKEDA(t *testing.T) {
	t.Parallel()
	const secret = "orders-credentials"
	release := render(t, "secured", nil)
	require.ElementsMatch(t,
		[]secretKey{{"username", secret, "KAFKA_USERNAME"}, {"password", secret, "KAFKA_PASSWORD"}, {"ca", secret, "KAFKA_TLS_CA"}},
		as[[]secretKey](t, release.find("TriggerAuthentication", "spec.secretTargetRef")))
	require.Equal(t, secret, release.pod(t).Volumes[1].Secret.SecretName)

	kafka := as[[]trigger](t, release.find("ScaledJob", "spec.triggers"))[0]
	require.Equal(t, release.find("TriggerAuthentication", "metadata.name"), kafka.AuthenticationRef.Name)
	require.Subset(t, kafka.Metadata, map[string]string{"sasl": "scram_sha512", "tls": "enable", "offsetResetPolicy": "latest"})
}

func TestChartHoldsKEDAWhilePaused(t *testing.T) {
	t.Parallel()
	paused := tree{"keda": tree{"paused": true}}
	require.Nil(t, render(t, "scaledjob", nil).find("ScaledJob", "metadata.annotations"))
	require.Equal(t, tree{"autoscaling.keda.sh/paused": "true"}, render(t, "scaledjob", paused).find("ScaledJob", "metadata.annotations"))
	require.Equal(t, tree{"autoscaling.keda.sh/paused-replicas": "0"}, render(t, "autoscaled", paused).find("ScaledObject", "metadata.annotations"))
}

func TestChartKeepsTextAsText(t *testing.T) {
	t.Parallel()
	const text = "  SELECT '$(SLUICE_TABLE) $$ {{ .Values }}' AS \"a: b\" # \\ é😀\u0085\r\n\t- ---\n---\nFROM input\n"
	release := render(t, "autoscaled", tree{
		"settings":       tree{"TRANSFORM": text, "PIPELINE": "a: 'b' #c", "BATCH_ROWS": 10_000_000, "MAX_REJECT_SHARE": 0.5, "RATE_LIMIT": 0, "KAFKA_TLS": false},
		"secret":         tree{"values": tree{"CLICKHOUSE_PASSWORD": text}},
		"podAnnotations": tree{"note": "no: #1"},
		"definitions":    text,
	})
	require.Subset(t, release.pod(t).env(), map[string]string{
		"TRANSFORM": text, "BATCH_ROWS": "10000000", "MAX_REJECT_SHARE": "0.5", "RATE_LIMIT": "0", "KAFKA_TLS": "false",
	})
	require.Equal(t, "sluice.a: 'b' #c", as[[]trigger](t, release.find("ScaledObject", "spec.triggers"))[0].Metadata["consumerGroup"])
	require.Equal(t, base64.StdEncoding.EncodeToString([]byte(text)), release.find("Secret", "data.CLICKHOUSE_PASSWORD"))
	require.Equal(t, tree{"pipelines.yaml": text}, release.find("ConfigMap", "data"))
	require.Equal(t, "no: #1", release.find("Deployment", "spec.template.metadata.annotations.note"))

	require.Equal(t, "1935817689000", render(t, "backfill", tree{"backfill": tree{"from": 1935817689000}}).pod(t).env()["BACKFILL_FROM"])
	require.Equal(t, "2031-05-06", render(t, "backfill", nil).pod(t).env()["BACKFILL_FROM"])
}

func TestChartRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	set := func(name string, value any) tree { return tree{"settings": tree{name: value}} }
	for want, values := range map[string]tree{
		"maxWorker":                       {"keda": tree{"maxWorker": 3}},
		"mode":                            {"mode": "cronJob"},
		"batch-rows":                      set("batch-rows", 1),
		"image.repository must":           {"image": tree{"repository": ""}},
		"CLICKHOUSE_DSN is needed":        {"secret": tree{"existing": ""}},
		"TABLE is needed":                 set("TABLE", ""),
		"secret.values are both set":      {"secret": tree{"values": tree{"CLICKHOUSE_DSN": "hunter2"}}},
		"without SLUICE_":                 set("SLUICE_FORMAT", "csv"),
		"use scaledJob.maxRuntimeSeconds": set("MAX_RUNTIME", "1h"),
		"CLICKHOUSE_PASSWORD is secret":   set("CLICKHOUSE_PASSWORD", "hunter2"),
		"PUSH_GATEWAYS is secret":         set("PUSH_GATEWAYS", "http://me:hunter2@gateway"),
		"the group's name":                set("TABLE", "orders"),
		"cannot match a pattern":          set("TOPICS", "^orders.*"),
		"KAFKA_USERNAME and":              set("KAFKA_SASL_MECHANISM", "plain"),
		"own parameters for gssapi":       set("KAFKA_SASL_MECHANISM", "GSSAPI"),
		"needs a role":                    set("KAFKA_SASL_MECHANISM", "aws-msk-iam"),
		"needs the region":                {"settings": tree{"KAFKA_SASL_MECHANISM": "aws-msk-iam"}, "keda": tree{"triggerAuthentication": "own"}},
		"only the host name check":        set("KAFKA_TLS_SKIP_HOSTNAME_CHECK", true),
		"KEDA does not know":              set("KAFKA_SASL_MECHANISM", "scram"),
		"cannot read KAFKA_TLS_CA":        set("KAFKA_TLS_CA", "/etc/ca.pem"),
		"backfill.from is needed":         {"mode": "backfill"},
		"above keda.maxWorkers":           {"keda": tree{"minWorkers": 9}},
		"count everything twice":          {"monitoring": tree{"podMonitor": true}, "settings": tree{"PUSH_GATEWAYS": "gateway:9091"}},
	} {
		output, err := template(t, "scaledjob", values).CombinedOutput()
		require.Error(t, err, want)
		require.Contains(t, string(output), want)
		require.NotContains(t, string(output), "hunter2")
	}
}

func TestChartNamesFitAndDiffer(t *testing.T) {
	t.Parallel()
	name := func(last string) any {
		return render(t, "backfill", tree{"fullnameOverride": strings.Repeat("n", 60) + last}).find("Job", "metadata.name")
	}
	require.LessOrEqual(t, len(as[string](t, name("a"))), 63)
	require.NotEqual(t, name("a"), name("b"))
}
