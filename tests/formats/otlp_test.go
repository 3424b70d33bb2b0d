package formats_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// The files in testdata/otlp come from OpenTelemetry's library and the Collector's
// ClickHouse exporter, by the program in testdata/otlp/record.
func otlpFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/otlp/" + name)
	require.NoError(t, err)
	return string(data)
}

// exported returns the names and types of the columns in a file of the exporter's rows.
func exported(t *testing.T, name string) (names, declarations []string) {
	t.Helper()
	lines := strings.SplitN(otlpFile(t, name), "\n", 3)
	types := strings.Split(lines[1], "\t")
	for i, column := range strings.Split(lines[0], "\t") {
		names, declarations = append(names, "`"+column+"`"), append(declarations, "`"+column+"` "+types[i])
	}
	return names, declarations
}

// requireExported compares a table with the exporter's, by names, types and values.
func (p pipeline) requireExported(t *testing.T, name, tableInOrder string) {
	t.Helper()
	names, _ := exported(t, name)
	got, err := p.db.Try("SELECT " + strings.Join(names, ", ") + " FROM " + tableInOrder + " SETTINGS session_timezone = 'UTC' FORMAT TSVWithNamesAndTypes")
	require.NoError(t, err)
	require.Equal(t, otlpFile(t, name), got)
}

func TestOTLPGivesTheExportersRows(t *testing.T) {
	t.Parallel()
	for _, signal := range []string{"logs", "traces"} {
		for _, form := range [][2]string{{"json", "map"}, {"protobuf", "map"}, {"protobuf", "json"}} {
			format, rows := form[0], signal+"."+form[1]+".rows"
			t.Run(format+" into "+rows, func(t *testing.T) {
				t.Parallel()
				_, columns := exported(t, rows)
				p := newPipeline(t, strings.Join(columns, ", "), testbed.Settings{"ENVELOPE": "otlp-" + signal, "FORMAT": format})
				other := map[string]string{"logs": "traces", "traces": "logs"}[signal]
				p.topic.Send(t, otlpFile(t, other+"."+format), otlpFile(t, signal+"."+format))
				p.run(t)
				p.requireExported(t, rows, "events ORDER BY Timestamp")
				require.Equal(t, []string{"0|malformed|"}, p.deadLetters(t))
			})
		}
	}
}

func TestASpanThatEndsBeforeItStartsIsABadValue(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, "SpanName String, Duration UInt64", testbed.Settings{"ENVELOPE": "otlp-traces"})
	p.topic.Send(t, `{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"skewed","startTimeUnixNano":"9","endTimeUnixNano":"7"}]}]}]}`)
	p.run(t)
	require.Equal(t, []string{"0|out_of_range|Duration"}, p.deadLetters(t))
	p.run(t, "redrive", "--on-bad-value", "reject,Duration=default")
	require.Equal(t, []string{"skewed|0"}, p.rows(t, "SELECT * FROM events"))

	refused := testbed.RunSluice(t, p.settings, "--format", "avro")
	require.Equal(t, 2, refused.Code)
	require.Contains(t, refused.Stderr, "needs json or protobuf")
}

// proposedForOTLP makes the tables that preview proposes for an empty topic, and loads a signal into them.
func proposedForOTLP(t *testing.T, signal string) pipeline {
	t.Helper()
	p := newPipeline(t, "", testbed.Settings{"ENVELOPE": "otlp-" + signal, "FORMAT": "protobuf"})
	p.db.Exec(t, strings.Split(strings.TrimSuffix(p.run(t, "preview", "--sql").Stdout, ";\n"), ";")...)
	p.topic.Send(t, otlpFile(t, signal+".protobuf"))
	p.run(t)
	p.requireExported(t, signal+".map.rows", "events ORDER BY Timestamp")
	p.run(t, "audit")
	return p
}

// The queries are model-written, after the columns that Grafana's plugin and HyperDX are set to use.
func TestTheProposedLogsTableAnswersASearch(t *testing.T) {
	t.Parallel()
	require.Equal(t, []string{"ERROR|billing-0|db"}, proposedForOTLP(t, "logs").rows(t, `
		SELECT SeverityText, ResourceAttributes['k8s.pod.name'], ScopeName FROM events
		WHERE TimestampTime BETWEEN toDateTime(1935817689) AND toDateTime(1935817690)
		AND hasToken(lower(Body), 'billing') AND LogAttributes['in'] = 'db' ORDER BY TimestampTime DESC, Timestamp DESC`))
}

func TestTheProposedTracesTablesFindATrace(t *testing.T) {
	t.Parallel()
	p := proposedForOTLP(t, "traces")
	p.requireExported(t, "traces.lookup.rows", "events_trace_id_ts ORDER BY TraceId")
	require.Equal(t, []string{"billing|GET /2|Server|2|['retry 0','retry 1']", "billing|GET /5|Consumer|6|['retry 0','retry 1']"}, p.rows(t, `
		WITH 'fe000000000000000000000000000062' AS id
		SELECT ServiceName, SpanName, SpanKind, round(Duration / 1e6), Events.Name FROM events
		WHERE TraceId = id AND StatusCode = 'Error'
		AND Timestamp >= (SELECT min(Start) FROM events_trace_id_ts WHERE TraceId = id)
		AND Timestamp <= (SELECT max(End) + 1 FROM events_trace_id_ts WHERE TraceId = id) ORDER BY Timestamp`))
}

func TestCreateTableMakesTheExportersTable(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, "", testbed.Settings{"ENVELOPE": "otlp-logs", "CREATE_TABLE": "true"})
	p.topic.Send(t, otlpFile(t, "logs.json"))
	p.run(t)
	p.requireExported(t, "logs.map.rows", "events ORDER BY Timestamp")
}
