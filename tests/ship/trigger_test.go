//go:build chart

package ship

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func firstTrigger(t *testing.T, name string, more tree) trigger {
	t.Helper()
	return render(t, name, more).triggers(t)[0]
}

func (m manifest) triggers(t *testing.T) []trigger {
	t.Helper()
	found := m.find("ScaledJob", "spec.triggers")
	if found == nil {
		found = m.find("ScaledObject", "spec.triggers")
	}
	return as[[]trigger](t, found)
}

func TestChartSpellsBrokersAsKEDADialsThem(t *testing.T) {
	t.Parallel()
	for brokers, want := range map[string]string{
		"SASL_SSL://a.example.com:9093/, b.example.com": "a.example.com:9093,b.example.com:9092",
		"127.0.0.1:1\n[::1]\nlocalhost\n":               "127.0.0.1:1,[::1]:9092,localhost:9092",
		"kafka":                                         "kafka.default.svc:9092,kafka:9092",
		"kafka-0.brokers:1,kafka.streams:2":             "kafka-0.brokers.default.svc:1,kafka-0.brokers:1,kafka.streams:2",
	} {
		require.Equal(t, want, firstTrigger(t, "scaledjob", tree{"settings": tree{"KAFKA_BROKERS": brokers}}).Metadata["bootstrapServers"])
	}
}

func TestChartGivesKEDAAllThatMSKNeeds(t *testing.T) {
	t.Parallel()
	release := render(t, "msk", nil)
	kafka := release.triggers(t)[0]
	require.Subset(t, kafka.Metadata, map[string]string{"sasl": "oauthbearer", "saslTokenProvider": "aws_msk_iam", "tls": "enable", "awsRegion": "eu-west-1"})
	require.Equal(t, release.find("TriggerAuthentication", "metadata.name"), kafka.AuthenticationRef.Name)
	require.Equal(t, tree{"podIdentity": tree{"provider": "aws", "identityOwner": "workload"}}, release.find("TriggerAuthentication", "spec"))

	own := firstTrigger(t, "msk", tree{
		"settings": tree{"KAFKA_BROKERS": "msk.example.com:9098"}, "extraEnv": []tree{{"name": "AWS_REGION", "value": "us-east-2"}},
		"keda": tree{"triggerAuthentication": "own"},
	})
	require.Equal(t, "us-east-2", own.Metadata["awsRegion"])
	require.NotContains(t, own.Metadata, "saslTokenProvider", "an older KEDA refuses it in both places")
}

func TestChartLeavesTheHostCheckToAPerson(t *testing.T) {
	t.Parallel()
	skip := tree{"KAFKA_TLS_SKIP_HOSTNAME_CHECK": "Yes"}
	chosen := firstTrigger(t, "scaledjob", tree{"settings": skip, "keda": tree{"triggerMetadata": tree{"unsafeSsl": true}}})
	require.Subset(t, chosen.Metadata, map[string]string{"tls": "enable", "unsafeSsl": "true"})

	upgrade := template(t, "scaledjob", tree{"settings": skip})
	upgrade.Args = append(upgrade.Args, "--is-upgrade")
	require.NotContains(t, parseManifest(t, succeed(t, upgrade)).triggers(t)[0].Metadata, "unsafeSsl")
}

func TestChartShowsKEDATheKeyInACertificatesFile(t *testing.T) {
	t.Parallel()
	const secret = "orders-credentials"
	release := render(t, "scaledjob", tree{"secret": tree{"keys": []string{"CLICKHOUSE_DSN", "KAFKA_TLS_CERT"}}})
	require.Equal(t, []secretKey{{"cert", secret, "KAFKA_TLS_CERT"}, {"key", secret, "KAFKA_TLS_CERT"}},
		as[[]secretKey](t, release.find("TriggerAuthentication", "spec.secretTargetRef")))
}
