package config

import (
	"bytes"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
)

func redactorOf(values Values) *Redactor {
	r := NewRedactor()
	// Secrets are masked even where the settings are wrong.
	_, _ = Sources{Variables: values, Redactor: r}.Load(nil)
	return r
}

func TestRedact(t *testing.T) {
	for _, c := range []struct {
		name       string
		values     Values
		text, want string
	}{
		{"a password", Values{"CLICKHOUSE_PASSWORD": "hunter22"}, "a hunter22 b", "a [redacted] b"},
		{"in a DSN, as typed and as meant", Values{"CLICKHOUSE_DSN": "clickhouse://loader:p%40ss-word@db1/shop"}, "loader db1/shop p%40ss-word p@ss-word", "loader db1/shop [redacted] [redacted]"},
		{"in a DSN that does not parse", Values{"CLICKHOUSE_DSN": "clickhouse://u:a/b#c%zz@d@db1/shop"}, "a/b#c%zz@d", "[redacted]"},
		{"in a DSN's query", Values{"CLICKHOUSE_DSN": "clickhouse://db1/shop?username=u&password=hunter22&secure=true"}, "hunter22", "[redacted]"},
		{"in each URL of a list", Values{"PUSH_GATEWAYS": "http://u:first-one@a,http://u:second-one@b"}, "first-one second-one", "[redacted] [redacted]"},
		{"in a family", Values{"RDKAFKA_SASL_PASSWORD": "hunter22", "RDKAFKA_CLIENT_RACK": "zone-one"}, "hunter22 zone-one", "[redacted] zone-one"},
		{"one that looks like a URL", Values{"CLICKHOUSE_PASSWORD": "ab://cdefg"}, "ab://cdefg", "[redacted]"},
		{"one that starts with another", Values{"CLICKHOUSE_PASSWORD": "hunter22", "RDKAFKA_SASL_PASSWORD": "hunter22-tail"}, "hunter22-tail", "[redacted]"},
		{"not one that is the table's name", Values{"CLICKHOUSE_PASSWORD": "payments", "TABLE": "payments"}, "table payments", "table payments"},
		{"not one that is the user's name", Values{"CLICKHOUSE_DSN": "clickhouse://loader:loader@db1"}, "user loader", "user loader"},
		{"not a user without a password", Values{"CLICKHOUSE_DSN": "clickhouse://loader@db1/shop"}, "clickhouse://loader@db1/shop", "clickhouse://loader@db1/shop"},
		{"not a word of the manual", Values{"CLICKHOUSE_PASSWORD": "clickhouse"}, "clickhouse is away", "clickhouse is away"},
	} {
		require.Equal(t, c.want, redactorOf(c.values).Redact(c.text), c.name)
	}
}

func TestALogCannotEscapeASecretPastTheRedactor(t *testing.T) {
	const secret = "HEAD\"<\\\x01é\tTAIL"
	var out bytes.Buffer
	to := redactorOf(Values{"CLICKHOUSE_PASSWORD": secret}).Writer(&out)
	slog.New(slog.NewJSONHandler(to, nil)).Info(secret)
	slog.New(slog.NewTextHandler(to, nil)).Info(secret)
	require.Equal(t, 2, bytes.Count(out.Bytes(), []byte(mask)), out.String())
	require.NotContains(t, out.String(), "HEAD")
}
