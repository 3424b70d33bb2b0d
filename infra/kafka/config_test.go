package kafka

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/infra/kafka/internal/login"
)

func TestWrongSettingsAreNamed(t *testing.T) {
	property := func(name, value string) Config { return Config{Properties: map[string]string{name: value}} }
	for want, cfg := range map[string]Config{
		"SLUICE_KAFKA_BROKERS: entry 2":                           {Brokers: []string{"a:1", "https://user:hunter2@b:1"}},
		"SLUICE_KAFKA_BROKERS: entry 1":                           {Brokers: []string{"a:1;b:2"}},
		"SLUICE_KAFKA_PREFETCH_BYTES is 5":                        {PrefetchBytes: 5},
		"SLUICE_RDKAFKA_ISOLATION_LEVEL must be read_committed":   property("ISOLATION_LEVEL", "read_uncommitted"),
		"SLUICE_RDKAFKA_AUTO_OFFSET_RESET must be error":          property("auto_offset_reset", "latest"),
		"SLUICE_RDKAFKA_TOPIC_AUTO_OFFSET_RESET must be error":    property("TOPIC_AUTO_OFFSET_RESET", "earliest"),
		"SLUICE_RDKAFKA_ENABLE_AUTO_COMMIT must be false":         property("ENABLE_AUTO_COMMIT", "true"),
		"SLUICE_RDKAFKA_ENABLE_PARTITION_EOF must be true":        property("ENABLE_PARTITION_EOF", "false"),
		"SLUICE_RDKAFKA_CHECK_CRCS must be true":                  property("CHECK_CRCS", "false"),
		"SLUICE_RDKAFKA_ALLOW_AUTO_CREATE_TOPICS must be false":   property("ALLOW_AUTO_CREATE_TOPICS", "true"),
		"SLUICE_RDKAFKA_GROUP_ID cannot be set":                   property("GROUP_ID", "g"),
		"SLUICE_RDKAFKA_TOPIC_BLACKLIST cannot be set":            property("TOPIC_BLACKLIST", "x"),
		"SLUICE_RDKAFKA_GO_EVENTS_CHANNEL_ENABLE cannot be set":   property("GO_EVENTS_CHANNEL_ENABLE", "true"),
		"SLUICE_KAFKA_SASL_MECHANISM is not set":                  {SASL: SASL{Username: "u", Password: "hunter2"}},
		"SLUICE_KAFKA_PASSWORD is not set":                        {SASL: SASL{Mechanism: ScramSHA256, Username: "u"}},
		"SLUICE_KAFKA_OAUTH_CLIENT_SECRET is not set":             {SASL: SASL{Mechanism: OAuthBearer, OAuthTokenURL: "https://id.example"}},
		"SLUICE_KAFKA_OAUTH_TOKEN_URL must be a URL that":         {SASL: SASL{Mechanism: OAuthBearer, OAuthTokenURL: "https://u:hunter2@id.example"}},
		"SLUICE_KAFKA_TLS_CERT must name":                         {TLS: TLS{Key: "key.pem"}},
		"SLUICE_KAFKA_TLS_CA: open":                               {TLS: TLS{CA: "missing.pem"}},
		"SLUICE_KAFKA_TLS_CA: it is neither PEM, PKCS#12 nor JKS": {TLS: TLS{CA: "config.go"}},
		"must be the path of a file":                              {TLS: TLS{Cert: "-----BEGIN PRIVATE KEY-----hunter2"}},
	} {
		if cfg.Brokers == nil {
			cfg.Brokers = []string{"broker:9092"}
		}
		_, err := Open(cfg, "test", slog.New(slog.DiscardHandler))
		requireType[*handler.ConfigError](t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestOnlyADynamicBuildTakesKerberos(t *testing.T) {
	err := Config{Brokers: []string{"b:1"}, SASL: SASL{Mechanism: GSSAPI}}.Validate()
	producer, lacking := rd.NewProducer(&rd.ConfigMap{"builtin.features": "sasl_gssapi", "log_level": 0})
	if lacking != nil {
		require.ErrorContains(t, err, "this build has no Kerberos")
		return
	}
	producer.Close()
	require.NoError(t, err)
}

func TestPropertiesReachOnlyTheInstancesThatTheyConcern(t *testing.T) {
	c := open(t, Config{Brokers: []string{" SSL://a:1", "b", "[::1]"}, Properties: map[string]string{
		"GROUP_INSTANCE_ID": "me", "SESSION_TIMEOUT_MS": "1500", "FETCH_MAX_BYTES": "5000", "CLIENT_RACK": "r", "ISOLATION_LEVEL": "read_committed",
	}})
	member, fetcher := c.configMap(roleMember, "g"), c.configMap(roleFetcher, "g")
	require.Subset(t, member, rd.ConfigMap{"group.instance.id": "me", "heartbeat.interval.ms": "501", "bootstrap.servers": "a:1,b:9092,[::1]:9092"})
	require.Subset(t, fetcher, rd.ConfigMap{"client.rack": "r", "fetch.max.bytes": "5000", "message.max.bytes": "5000"})
	require.NotContains(t, fetcher, "group.instance.id")
}

func TestLogLinesHideSecretsAndDoNotFlood(t *testing.T) {
	var out bytes.Buffer
	l := newLogs(slog.New(slog.NewTextHandler(&out, nil)), []string{"hunter", "hunter2", ""})
	start := time.Now()
	for i := range 100 {
		l.write(roleMember, rd.LogEvent{Tag: "FAIL", Level: 3, Message: "refused hunter2", Timestamp: start.Add(time.Duration(i) * time.Second)})
	}
	require.Equal(t, 2*logBurst, strings.Count(out.String(), `level=WARN msg="librdkafka: refused [hidden]"`))
	require.Equal(t, 2*logBurst, strings.Count(out.String(), "\n"))
	require.Contains(t, out.String(), "similar_dropped=57")
}

func TestARefusalEndsARunThatHasWorkedOnlyIfItLasts(t *testing.T) {
	h := newHealth(func(s string) string { return s }, login.Prober{})
	h.succeeded()
	seen := 0
	h.failed(misconfigured("wrong password"))
	requireType[*handler.AwayError](t, h.news(&seen), "wrong password")
	require.NoError(t, h.news(&seen))

	h.doubtedAt = h.doubtedAt.Add(-patience)
	h.failed(misconfigured("wrong password"))
	requireType[*handler.ConfigError](t, h.news(&seen), "wrong password")
}
