package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
)

func least(more Values) Values {
	values := Values{"KAFKA_BROKERS": "localhost:9092", "TOPICS": "events", "CLICKHOUSE_DSN": "clickhouse://localhost/shop", "TABLE": "orders"}
	maps.Copy(values, more)
	return values
}

func load(t *testing.T, sources Sources) *Settings {
	t.Helper()
	settings, err := sources.Load(ToLoad())
	require.NoError(t, err)
	return settings
}

func problems(t *testing.T, sources Sources, needs Needs) (names []string, text string) {
	t.Helper()
	_, err := sources.Load(needs)
	require.ErrorAs(t, err, new(*handler.ConfigError))
	var list Problems
	require.ErrorAs(t, err, &list)
	for _, problem := range list {
		require.NotContains(t, problem.Message, "\n")
		names = append(names, problem.Name)
	}
	return names, err.Error()
}

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestFourSettingsAreEnough(t *testing.T) {
	s := load(t, Sources{Variables: least(nil)})
	require.Equal(t, "shop.orders", s.Options.Pipeline)
	require.Equal(t, "sluice.shop.orders", s.Options.Group)
	require.Equal(t, handler.Earliest, s.Options.Start.Kind)
	require.Equal(t, time.Minute, s.Options.InsertDeadline)
	require.Equal(t, s.Options.BatchRows, s.ClickHouse.BatchRows)
	require.True(t, s.HasKafka)
}

func TestEachSourceWinsOverTheNext(t *testing.T) {
	s := Sources{
		Flags: Values{"BATCH_BYTES": "1"}, Variables: least(Values{"BATCH_BYTES": "2"}),
		Definition: Values{"BATCH_BYTES": "3"}, Fitted: Values{"BATCH_BYTES": "4"},
	}
	for i, layer := range s.layers() {
		require.Equal(t, i+1, load(t, s).Options.BatchBytes)
		layer["BATCH_BYTES"] = ""
	}
	require.Greater(t, load(t, s).Options.BatchBytes, 1<<20)
}

func TestAllWrongSettingsAreListedOnceEach(t *testing.T) {
	names, text := problems(t, Sources{Variables: Values{
		"BATCH_ROWS": "many", "INSERT_DEADLINE": "1s", "ON_DOUBT": "pray", "START": "soon", "IDLE_EXIT": "30", "TOPICS": " , ",
		"CLICKHOUSE_DSN_FILE": "/no/such/file", "RDKAFKA_ISOLATION_LEVEL": "read_uncommitted",
	}, Definition: Values{"BACH_BYTES": "1"}}, ToLoad())
	require.ElementsMatch(t, []string{
		"BATCH_ROWS", "INSERT_DEADLINE", "ON_DOUBT", "START", "IDLE_EXIT", "TOPICS", "CLICKHOUSE_DSN", "RDKAFKA_ISOLATION_LEVEL",
		"BACH_BYTES", "KAFKA_BROKERS", "TABLE",
	}, names)
	require.Contains(t, text, `SLUICE_ON_DOUBT is "pray", but must be one of halt, replay`)
	require.Contains(t, text, "BACH_BYTES is not a setting. The nearest is BATCH_BYTES")
}

func TestACommandNeedsOnlyItsOwn(t *testing.T) {
	sources := Sources{Variables: Values{"CLICKHOUSE_DSN": "clickhouse://localhost"}}
	names, text := problems(t, sources, ToSteer())
	require.Equal(t, []string{"TABLE"}, names)
	require.Contains(t, text, "SLUICE_TABLE or SLUICE_PIPELINE (--table, --pipeline) must be set")

	sources.Flags = Values{"PIPELINE": "orders"}
	s, err := sources.Load(ToSteer())
	require.NoError(t, err)
	require.False(t, s.HasKafka)
}

func TestValuesAsPeopleWriteThem(t *testing.T) {
	s := load(t, Sources{Variables: least(Values{
		"BATCH_ROWS": "1e+06", "REJECT_RUN": " 010\r", "RATE_LIMIT": "50_000", "BATCH_BYTES": "1.5Mi", "ON_DOUBT": "Replay ",
		"TOPICS": "a, ^b-\\d{1,3} ,\r\nc\nd,", "BACKFILL_AGAIN": "Yes", "PRIORITY": "10.0", "IDLE_EXIT": "1m30s",
	})})
	require.Equal(t, 1_000_000, s.Options.BatchRows)
	require.Equal(t, 10, s.Options.RejectRun)
	require.Equal(t, 10, s.Share.Priority)
	require.Equal(t, 50_000, s.Options.RateLimit)
	require.Equal(t, 3<<19, s.Options.BatchBytes)
	require.Equal(t, handler.DoubtReplay, s.Options.OnDoubt)
	require.Equal(t, []string{"a", `^b-\d{1,3}`, "c", "d"}, s.Options.Topics)
	require.True(t, s.Backfill.Again)
	require.Equal(t, 90*time.Second, s.Options.IdleExit)
}

func TestWhiteSpaceAroundAValueChangesNothing(t *testing.T) {
	type outcome struct {
		settings *Settings
		problems string
	}
	for _, setting := range NewCatalog() {
		name := setting.Name
		if setting.Family {
			name += "WORKLOAD"
		}
		read := func(text string) outcome {
			settings, err := Sources{Variables: least(Values{name: text}), Definition: Values{"PIPELINE": "defined"}}.Load(ToLoad())
			return outcome{settings, fmt.Sprint(err)}
		}
		forms := []string{"%s\r", "%s\n", "%s\r\n", " %s\t"}
		switch {
		case setting.verbatim:
			forms = forms[:1]
		case setting.Secret:
			forms = forms[:3]
		}
		set, unset := read("x"), read("")
		for _, form := range forms {
			require.Equal(t, set, read(fmt.Sprintf(form, "x")), "%s as %q", name, form)
			if !setting.verbatim {
				require.Equal(t, unset, read(fmt.Sprintf(form, "")), "an empty %s as %q", name, form)
			}
		}
	}
	s := load(t, Sources{Variables: least(Values{"CSV_DELIMITER": " ", "CSV_ROW_DELIMITER": "\r"})})
	require.Equal(t, []string{" ", "\r"}, []string{s.Format.Delimiter, s.Format.RowDelimiter})
}

func TestAmbiguousValuesAreNotGuessedAt(t *testing.T) {
	for name, texts := range map[string][]string{
		"BATCH_ROWS":       {"100.000", "100,000", "1.5", "1e99", "NaN", "0x10", "10k"},
		"BATCH_BYTES":      {"1,5GB", "100.000", "-1MiB", "99999EiB", "big"},
		"PIPELINE":         {`"orders"`, "'orders'"},
		"KAFKA_GROUP":      {`"loaders"`},
		"CSV_COLUMNS":      {"a,,b", "a, ,b"},
		"MAX_REJECT_SHARE": {"0,5", "50%", "NaN"},
	} {
		for _, text := range texts {
			names, _ := problems(t, Sources{Variables: least(Values{name: text})}, ToLoad())
			require.Equal(t, []string{name}, names, text)
		}
	}
}

// Each of these would be waited for without end, or refused only once the servers answer.
func TestWhatCanNeverBeReachedIsRefusedAtOnce(t *testing.T) {
	web := []string{"http://h:99999", "http://h:0", "http://:8081", "https://u:hunter2@h:x/a", "ftp://h"}
	for _, c := range []struct {
		name   string
		texts  []string
		beside Values
	}{
		{"TOPICS", []string{"^(a", "orders-*", `"a"`, "a b", "a;b", "[a]"}, nil},
		{"KAFKA_BROKERS", []string{"h:99999", ":9092", "a:1;b:2"}, nil},
		{"CLICKHOUSE_DSN", []string{"clickhouse://u:hunter2@h:99999", "clickhouse://h:0", "clickhouse://:9000/db", "clickhouse://a;b"}, nil},
		{"SHARDS", []string{"a:90000", "a:x", "a,:9000", "a:9000,,b:9000"}, nil},
		{"PUSH_GATEWAYS", web, nil},
		{"SCHEMA_REGISTRY_URL", web, nil},
		{"SCHEMA_REGISTRY_OAUTH_TOKEN_URL", web, Values{"SCHEMA_REGISTRY_OAUTH_CLIENT_ID": "a"}},
		{"SCHEMA", web, Values{"FORMAT": "avro"}},
		{"NACOS_ADDR", web, Values{"NACOS_SERVICE": "a"}},
		{"KAFKA_OAUTH_TOKEN_URL", web, Values{"KAFKA_SASL_MECHANISM": "OAUTHBEARER", "KAFKA_OAUTH_CLIENT_ID": "a", "KAFKA_OAUTH_CLIENT_SECRET": "b"}},
	} {
		for _, text := range c.texts {
			names, message := problems(t, Sources{Flags: Values{c.name: text}, Variables: least(c.beside)}, ToLoad())
			require.Equal(t, []string{c.name}, names, text)
			require.NotContains(t, message, "hunter2")
		}
	}
}

func TestASecretFileGivesTheSameHoweverItWasSaved(t *testing.T) {
	for _, content := range []string{
		"pä ss ", "pä ss \n", "pä ss \r\n", "\n\npä ss \n\n", "pä ss \r", "\xef\xbb\xbfpä ss \r\n",
		"\xff\xfep\x00\xe4\x00 \x00s\x00s\x00 \x00\r\x00\n\x00", "\xfe\xff\x00p\x00\xe4\x00 \x00s\x00s\x00 ",
	} {
		s := load(t, Sources{Variables: least(Values{"CLICKHOUSE_PASSWORD_FILE": file(t, content)})})
		require.Equal(t, "pä ss ", s.ClickHouse.Password, "%q", content)
	}
}

func TestABadSecretFileIsNamed(t *testing.T) {
	for want, values := range map[string]Values{
		"is empty":       {"CLICKHOUSE_PASSWORD_FILE": file(t, "\n")},
		"is not text":    {"CLICKHOUSE_PASSWORD_FILE": file(t, "p\x00w\x00")},
		"larger than":    {"CLICKHOUSE_PASSWORD_FILE": file(t, strings.Repeat("x", maxSecretBytes+1))},
		"is a directory": {"CLICKHOUSE_PASSWORD_FILE": t.TempDir()},
		"are both set":   {"CLICKHOUSE_PASSWORD_FILE": file(t, "one"), "CLICKHOUSE_PASSWORD": "two"},
	} {
		_, text := problems(t, Sources{Variables: least(values)}, ToLoad())
		require.Contains(t, text, "SLUICE_CLICKHOUSE_PASSWORD_FILE")
		require.Contains(t, text, want)
	}
}

func TestAFileInAHigherSourceWinsOverAValue(t *testing.T) {
	s := load(t, Sources{Flags: Values{"CLICKHOUSE_PASSWORD_FILE": file(t, "flag")}, Variables: least(Values{"CLICKHOUSE_PASSWORD": "variable"})})
	require.Equal(t, "flag", s.ClickHouse.Password)
}

func TestFamiliesMergeByMember(t *testing.T) {
	s := load(t, Sources{
		Variables:  least(Values{"RDKAFKA_SESSION_TIMEOUT_MS": "7000", "RDKAFKA_SASL_PASSWORD_FILE": file(t, "hush\n"), "RDKAFKA_DEBUG": ""}),
		Definition: Values{"RDKAFKA_session.timeout.ms": "9000", "RDKAFKA_CLIENT_RACK": "a", "CLICKHOUSE_SETTING_WORKLOAD": "etl"},
	})
	require.Equal(t, map[string]string{"SESSION_TIMEOUT_MS": "7000", "SASL_PASSWORD": "hush", "CLIENT_RACK": "a"}, s.Kafka.Properties)
	require.Equal(t, map[string]string{"WORKLOAD": "etl"}, s.ClickHouse.Settings)
}

func TestVariables(t *testing.T) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, Prefix) {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"SLUICE_TOPICS": "events", "SLUICE_RDKAFKA_client_rack": "a", "SLUICE_BATCH_ROWS": "", "SLUICE_PIPELINE": "\r", "TABLE": "another program's",
		"SLUICE_BROKERS": "x", "SLUICE_BATCH_ROW": "1", "SLUICE_PORT": "tcp://10.0.0.1:9090",
		"SLUICE_SERVICE_HOST": "10.0.0.1", "SLUICE_METRICS_SERVICE_PORT_HTTP": "9090", "SLUICE_PORT_9090_TCP_PROTO": "tcp",
		"SLUICE_RDKAFKA_SERVICE_HOST": "10.0.0.2",
	} {
		t.Setenv(name, value)
	}
	values, warnings, err := Variables()
	require.NoError(t, err)
	require.Equal(t, Values{"TOPICS": "events", "RDKAFKA_client_rack": "a"}, values)
	require.Equal(t, []string{
		"SLUICE_BATCH_ROW is not a setting, and is ignored. The nearest is SLUICE_BATCH_ROWS",
		"SLUICE_BROKERS is not a setting, and is ignored. The nearest is SLUICE_KAFKA_BROKERS",
	}, warnings)
}

func TestEverySettingIsWellDeclared(t *testing.T) {
	catalog, seen := NewCatalog(), map[string]bool{}
	walked := &Settings{}
	catalogOf(walked)
	require.Zero(t, *walked, `envconfig fills a pointer to a struct, unless its tag says ignored:"true"`)
	for _, name := range catalog.Names() {
		require.False(t, seen[name], "%s is declared twice", name)
		require.False(t, injected(name, ""), "Kubernetes may set %s", name)
		require.Regexp(t, `^[A-Z][A-Z0-9_]*$`, name)
		seen[name] = true
	}
	for _, s := range catalog {
		require.True(t, strings.HasSuffix(s.Desc, "."), "%s needs a description, as sentences", s.Name)
		require.False(t, soundsSecret(s.Name) && !s.Secret, "%s should be a secret", s.Name)
		if !s.Family {
			// A field of a type that cannot be set would panic.
			_, _ = Sources{Flags: Values{s.Name: "1"}}.Load(nil)
		}
	}
	_, err := Sources{}.Load(nil)
	require.NoError(t, err, "the defaults must pass their own checks")
}
