package sinker_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/infra/definitions"
	"sluice/infra/sinker"
)

func read(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(data)
}

func TestImport(t *testing.T) {
	clean := read(t, "sinker.hjson")
	for _, text := range []string{clean, "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n")} {
		set, notes, err := sinker.Import([]byte(text))
		require.NoError(t, err)
		document, err := set.YAML()
		require.NoError(t, err)
		require.Equal(t, read(t, "imported.yaml"), string(document))
		var paths []string
		for _, note := range notes {
			paths = append(paths, note.Path)
		}
		require.ElementsMatch(t, []string{
			"kafka.tls.trustStorePassword", "kafka.sasl.password", "kafka.security.ssl.key.password", "clickhouse.password", "clickhouse.cluster",
			"tasks[0].dims", "tasks[0].dims[2].sourceName", "tasks[1].timeZone", "tasks[1].dynamicSchema.notNullable", "tasks[1].shardingKey",
			"task.shardingKey", "task.shardingPolicy", "tasks[2].prometheusSchema", "logLevel",
		}, paths)
		require.NotContains(t, fmt.Sprint(notes), "secret-of")
	}
}

func TestConnections(t *testing.T) {
	for _, c := range []struct {
		kafka, clickhouse string
		want              map[string]string
	}{
		{clickhouse: `"protocol": "http", "port": 8123`, want: map[string]string{"CLICKHOUSE_DSN": "clickhouse://[::1]:9000/default", "SHARDS": ""}},
		{clickhouse: `"secure": true, "insecureSkipVerify": true`, want: map[string]string{"CLICKHOUSE_DSN": "clickhouse://[::1]:9440/default?secure=true&skip_verify=true"}},
		{kafka: `"sasl": {"enable": false, "username": "u"}`, want: map[string]string{"KAFKA_SASL_MECHANISM": "", "KAFKA_USERNAME": ""}},
		{kafka: `"sasl": {"enable": true, "username": "u", "password": 1234}`, want: map[string]string{"KAFKA_SASL_MECHANISM": "plain", "KAFKA_PASSWORD": "{env: KAFKA_PASSWORD}"}},
		{kafka: `"tls": {"enable": true, "caCertFiles": "/ca", "clientCertFile": "/c", "clientKeyFile": "/k"}`, want: map[string]string{"KAFKA_TLS_CA": "/ca", "KAFKA_TLS_CERT": "/c", "KAFKA_TLS_KEY": "/k"}},
		{
			kafka: `"sasl": {"enable": true, "mechanism": "GSSAPI", "gssapi": {"authtype": 2, "keytabpath": "/t", "username": "u", "realm": "R", "servicename": "s"}}`,
			want:  map[string]string{"KAFKA_USERNAME": "u@R", "KAFKA_KERBEROS_KEYTAB": "/t", "KAFKA_KERBEROS_SERVICE": "s"},
		},
		{
			kafka: `"security": {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "GSSAPI", "sasl.jaas.config": "M required useKeyTab=true keyTab=\"/t\" principal=\"u@R\";"}`,
			want:  map[string]string{"KAFKA_SASL_MECHANISM": "gssapi", "KAFKA_USERNAME": "u@R", "KAFKA_KERBEROS_KEYTAB": "/t", "KAFKA_TLS": ""},
		},
	} {
		set, _, err := sinker.Import(fmt.Appendf(nil, `{"kafka": {"brokers": "k:9092", %s}, "clickhouse": {"hosts": [["::1"]], %s},
			"task": {"topic": "t", "tableName": "t", "consumerGroup": "g"}}`, c.kafka, c.clickhouse))
		require.NoError(t, err)
		for name, want := range c.want {
			require.Equal(t, want, set["t"].Settings[name].String(), "%s from %s%s", name, c.kafka, c.clickhouse)
		}
	}
}

func TestATaskIsReadAsClickHouseSinkerRunsIt(t *testing.T) {
	const dims = `"dims": [{"name": "id", "type": "UInt64"}, {"name": "sku", "type": "String"}, {"name": "at", "type": "DateTime64(6)"}], `
	for task, want := range map[string]map[string]string{
		dims + `"shardingKey": "id", "shardingPolicy": "hash"`:                            {"SHARD_KEY": "id", "SHARD_POLICY": ""},
		dims + `"shardingKey": "id", "shardingPolicy": "stripe,7", "shardingStripe": 100`: {"SHARD_POLICY": "stripe,100"},
		dims + `"shardingKey": "sku", "shardingStripe": 100`:                              {"SHARD_KEY": "sku", "SHARD_POLICY": ""},
		dims + `"shardingKey": "nothing", "shardingStripe": 100`:                          {"SHARD_KEY": "", "SHARD_POLICY": ""},
		dims + `"shardingKey": "id", "excludeColumns": ["id"]`:                            {"SHARD_KEY": "", "EXCLUDE_COLUMNS": "id"},
		dims + `"timeUnit": 1`: {"TIME_UNIT": "s,at=auto"},
		`"autoSchema": true, "timeUnit": 1, "shardingKey": "__offset__"`:                 {"TIME_UNIT": "", "SHARD_KEY": ""},
		`"autoSchema": true, "shardingKey": "day", "excludeColumns": ["nothing", "day"]`: {"SHARD_KEY": ""},
	} {
		set, notes, err := sinker.Import(fmt.Appendf(nil, `{"kafka": {"brokers": "k:9092"}, "clickhouse": {"hosts": [["a"], ["b"]]},
			"task": {"topic": "t", "tableName": "t", "consumerGroup": "g", %s}}`, task))
		require.NoError(t, err)
		require.NotContains(t, fmt.Sprint(notes), "Mend this")
		for name, value := range want {
			require.Equal(t, value, set["t"].Settings[name].Text, "%s from %s", name, task)
		}
	}
}

func TestWhatWouldBeRefusedIsNoted(t *testing.T) {
	set, notes, err := sinker.Import([]byte(`{"kafka": {"brokers": "k"}, "clickhouse": {"hosts": [["h"]]},
		"tasks": [{"name": "a", "topic": "t", "tableName": "t", "bufferSize": "many"}, {"name": "a", "topic": "u", "tableName": "t", "consumerGroup": "g"}]}`))
	require.NoError(t, err)
	require.Equal(t, []string{"a", "a_2"}, set.Names())
	require.Contains(t, fmt.Sprint(notes), "tasks[0].bufferSize It has the wrong kind of value")
	require.Contains(t, fmt.Sprint(notes), "SLUICE_START_GROUP must name the group")
}

func TestBadInput(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "kafka.brokers is missing",
		"[1]":                             "no JSON or Hjson object",
		"{\n\"password\": \"hunter2\n}":   "near line 3",
		"{\"a\": \"caf\xe9\"}":            "not UTF-8",
		"{a: " + strings.Repeat("[", 3e6): "JSON or Hjson",
		strings.Repeat(" ", definitions.MaxBytes+1):                            "larger than 4 MiB",
		`{"kafka": {"brokers": "k"}, "clickhouse": {"ch1": {"hosts": ["h"]}}}`: "clickhouse.hosts is missing",
		`{"kafka": {"brokers": "k"}, "clickhouse": {"hosts": [["h"]]}}`:        "nothing to import",
	} {
		_, _, err := sinker.Import([]byte(text))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzImport(f *testing.F) {
	f.Add(read(f, "sinker.hjson"))
	f.Fuzz(func(t *testing.T, text string) {
		if set, _, err := sinker.Import([]byte(text)); err == nil {
			_, err = set.YAML()
			require.NoError(t, err)
		}
	})
}
