package definitions_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"sluice/handler"
	"sluice/infra/config"
	"sluice/infra/definitions"
)

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(data)
}

func parse(t *testing.T, text string) definitions.Set {
	t.Helper()
	set, err := definitions.Parse("f.yaml", []byte(text))
	require.NoError(t, err)
	return set
}

func spelled(p definitions.Pipeline) map[string]string {
	settings := map[string]string{}
	for name, value := range p.Settings {
		settings[name] = value.String()
	}
	return settings
}

func TestPipelineTakesFromDefaultsAndNamedSections(t *testing.T) {
	set := parse(t, sample(t, "pipelines.yaml"))
	require.NoError(t, set.Check(config.Sources{}))
	require.Equal(t, []string{"logs", "orders", "prices"}, set.Names())
	require.Equal(t, map[string]string{
		"KAFKA_BROKERS": "kafka-1:9092,kafka-2:9092", "RDKAFKA_SESSION_TIMEOUT_MS": "20000",
		"CLICKHOUSE_DSN": "clickhouse://loader@warehouse:9000/shop", "CLICKHOUSE_PASSWORD": "{env: WAREHOUSE_PASSWORD}",
		"FORMAT": "csv", "CSV_DELIMITER": ";", "ON_BAD_VALUE": "default", "TOPICS": "prices", "TABLE": "prices",
	}, spelled(set["prices"]))
	require.Equal(t, "2s", set["orders"].Settings["BATCH_INTERVAL"].Text)
	require.Equal(t, []string{`^logs\.(.{1,40})$`}, set["logs"].Topics())
}

// The sample is a document that sluice apply stored in format 1. It must stay readable.
func TestStoredFormat1(t *testing.T) {
	set := parse(t, sample(t, "pipelines.yaml"))
	require.Empty(t, definitions.Diff(set, parse(t, sample(t, "stored-1.json"))))
	stored, err := set.JSON()
	require.NoError(t, err)
	require.JSONEq(t, sample(t, "stored-1.json"), string(stored))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, name := range []string{"pipelines.yaml", "stored-1.json"} {
		clean := sample(t, name)
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		require.NoError(t, err)
		variants := []string{"\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), utf16, "---\n" + clean + "\n---\n", strings.TrimSpace(clean)}
		if strings.HasSuffix(name, ".json") {
			variants = append(variants, strings.ReplaceAll(clean, "\n ", "\n\t"), strings.ReplaceAll(clean, "/", `\/`), strings.ReplaceAll(clean, "é", `\u00e9`))
		}
		for i, variant := range variants {
			require.Empty(t, definitions.Diff(parse(t, clean), parse(t, variant)), "%s, variant %d", name, i)
		}
	}
}

func TestValuesAreReadAsTyped(t *testing.T) {
	set := parse(t, `
version: 1
x-common: &common {batch_rows: 010, table: no}
pipelines:
  2031-01-01:
    <<: *common
    SLUICE_TOPICS: [1e3, 0x1F]
    start-group: 1.10
    clickhouse_dsn_file: /dsn
  b:
    <<: [*common]
    table: {topic}
    column_constants: {Region: 'eu,north', n: 010}
    on_bad_value: {until: default}
`)
	require.Equal(t, map[string]string{
		"BATCH_ROWS": "010", "TABLE": "no", "TOPICS": "1e3,0x1F", "START_GROUP": "1.10", "CLICKHOUSE_DSN": "{file: /dsn}",
	}, spelled(set["2031-01-01"]))
	require.Equal(t, "Region='eu,north',n=010", set["b"].Settings["COLUMN_CONSTANTS"].Text)
	require.Equal(t, "until=default", set["b"].Settings["ON_BAD_VALUE"].Text)
	require.Equal(t, "{topic}", set["b"].Settings["TABLE"].Text)
	require.Equal(t, "😀", parse(t, `{"version":1,"pipelines":{"a":{"table":"\ud83d\ude00"}}}`)["a"].Settings["TABLE"].Text)
}

func TestMistakesGiveTheirLine(t *testing.T) {
	const head = "version: 1\npipelines:\n  a:\n    topics: t\n    table: t\n"
	for text, want := range map[string]string{
		"":                                       "f.yaml: it is empty",
		"pipelines: {}":                          "f.yaml:1: the format's version is missing",
		"version: 2\nfuture: x":                  "f.yaml:1: these definitions are in format 2",
		"version: 1\npipelines:":                 "f.yaml:1: no pipeline is defined",
		"- a":                                    "f.yaml:1: the document must be a map",
		"version: 1\npipelines: [a]":             "f.yaml:2: pipelines must be a map",
		head + "pipeline: {}":                    `f.yaml:6: "pipeline" is no section`,
		head + "---\n" + head:                    "f.yaml:7: a second document",
		head + "\tbatch_rows: 1":                 "line 6 is indented with a tab",
		"```yaml\n" + head:                       "line 1 is a Markdown fence",
		"version:\u00a01\n" + head:               "line 1 has a no-break space",
		head + "# \x1b":                          "line 6 has a control character",
		head + "    x: caf\xe9":                  "f.yaml:6: this is not UTF-8",
		head + "    bach_rows: 1":                `f.yaml:6: "bach_rows" is not a setting. The nearest is batch_rows`,
		head + "    batch_rows: many":            `f.yaml:6: SLUICE_BATCH_ROWS is "many"`,
		head + "    batch_rows: 0":               "f.yaml:6: SLUICE_BATCH_ROWS is 0",
		head + "    batch_rows: [1]":             "f.yaml:6: batch_rows must be a single value",
		head + "    batch_rows: {env: N}":        "f.yaml:6: batch_rows is no secret",
		head + "    table: u":                    `f.yaml:6: "table" is given twice in pipeline "a", here and on line 5`,
		head + "    TABLE: u":                    `f.yaml:6: table is set twice in pipeline "a", here and on line 5`,
		head + "    csv_null: NULL":              `f.yaml:6: csv_null is NULL, which may mean no value or that text`,
		head + "    csv_null: ['a,b']":           "f.yaml:6: an item of csv_null holds a comma",
		head + "    start_group: !env G":         "f.yaml:6: start_group has the YAML tag !env",
		head + "    log_level: debug":            "f.yaml:6: log_level holds for a whole process",
		head + "    pipeline: b":                 "f.yaml:6: a pipeline's name is its key",
		head + "    kafka: main":                 `f.yaml:6: the section kafka has no "main"`,
		head + "    kafka: {brokers: b}":         "f.yaml:6: kafka must be a name",
		head + "kafka: {x: {}, y: {}}":           `f.yaml:3: pipeline "a" must say which it uses, with kafka: one of x, y`,
		head + "  b: {topics: u}":                `f.yaml:6: pipeline "b": SLUICE_TABLE`,
		head + "  'b:c': {}":                     "f.yaml:6: a pipeline's name",
		head + "  b: {topics: t, table: t}":      `f.yaml:6: pipelines "a" and "b" load the same topic into the same table`,
		head + "  b: {topics: t, table: ' t '}":  `f.yaml:6: pipelines "a" and "b" load the same topic into the same table`,
		"// exported\n{\n\"version\": 1}":        "line 1 is a comment",
		head + "  b: &b {<<: *b}":                "f.yaml:6: << is nested more than 16 deep",
		head + "  b: {topics: ^u, table: '{1}'}": "f.yaml:6: pipeline \"b\" uses {1}",
		head + "  b: {topics: ^u, table: '{topic}', kafka_group: g}":    "f.yaml:6: each topic",
		head + "  b: {topics: u, table: u}\ndefaults: {kafka_group: g}": `f.yaml:7: pipelines "a" and "b" have the same kafka_group`,
	} {
		set, err := definitions.Parse("f.yaml", []byte(text))
		if err == nil {
			err = set.Check(config.Sources{})
		}
		require.ErrorContains(t, err, want, text)
		require.ErrorAs(t, err, new(*handler.ConfigError))
	}
}

func TestSecretsAreRefusedAndNeverQuoted(t *testing.T) {
	for _, setting := range []string{
		"clickhouse_password: hunter2", "clickhouse_password: [hunter2]", "clickhouse_password: {value: hunter2}",
		"clickhouse_password: {env: hunter2!}", "clickhouse_password: http://hunter2", "rdkafka_sasl_password: hunter2",
		"rdkafka: {ssl.key.password: hunter2}", "rdkafka: {ssl.key.pem: hunter2}", "clickhouse_dsn: clickhouse://u:hunter2@h/db", "clickhouse_dsn: u:hunter2@h/db",
		"clickhouse_dsn: clickhouse://u:hunter2/?#@h/db", "clickhouse_dsn: clickhouse://h/db?pass%77ord=hunter2",
	} {
		_, err := definitions.Parse("f.yaml", []byte("version: 1\npipelines:\n  a:\n    "+setting))
		require.ErrorContains(t, err, "f.yaml:4: ", setting)
		require.ErrorContains(t, err, "is a secret")
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestLimits(t *testing.T) {
	merges := "version: 1\nx-0: &a0 {batch_rows: 1}\n"
	for i := 1; i < 15; i++ {
		merges += fmt.Sprintf("x-%d: &a%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	long := "version: 1\nx-long: &long " + strings.Repeat("x", 1<<20) + "\n"
	for text, want := range map[string]string{
		strings.Repeat(" ", definitions.MaxBytes+1):                                 "larger than 4 MiB",
		merges + "pipelines: {a: *a14}":                                             "more than 250000 entries",
		long + "pipelines: {a: {topics: [" + strings.Repeat("*long,", 9999) + "]}}": "pass 4 MiB at topics",
		long + "defaults: {table: *long}\npipelines: {a: , b: , c: , d: , e: }":     "the pipelines pass 4 MiB",
		"version: 1\npipelines: " + strings.Repeat("[", 100_000):                    "depth",
	} {
		_, err := definitions.Parse("f.yaml", []byte(text))
		require.ErrorContains(t, err, want)
	}

	many := "version: 1\ndefaults: {batch_rows: 5}\npipelines:\n"
	for i := range 1000 {
		many += fmt.Sprintf("  p%d: {topics: t%[1]d, table: t%[1]d}\n", i)
	}
	require.Len(t, parse(t, many), 1000)
}

// What parses is written, in both forms, so that it reads back the same.
func FuzzParse(f *testing.F) {
	f.Add(sample(f, "pipelines.yaml"))
	f.Add(sample(f, "stored-1.json"))
	f.Add("version: 1\npipelines: {'<<': {table: \"null\", transform: \" \\t\\x7f\\N\\n\", csv_quote: '\"', start: '~'}, 1: {}}")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := definitions.Parse("f.yaml", []byte(text))
		if err != nil {
			return
		}
		for _, encode := range []func() ([]byte, error){set.JSON, set.YAML} {
			document, err := encode()
			require.NoError(t, err)
			require.Empty(t, definitions.Diff(set, parse(t, string(document))), "%s", document)
		}
	})
}
