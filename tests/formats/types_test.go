package formats_test

import (
	"os"
	"path/filepath"
	"testing"

	hamba "github.com/hamba/avro/v2"
	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// declared lists the columns that messages fill.
func (p pipeline) declared(t *testing.T) []string {
	t.Helper()
	return p.db.Strings(t, "SELECT trim(concat(name, ' ', type, ' ', default_expression)) FROM system.columns "+
		"WHERE database = currentDatabase() AND table = 'events' AND NOT startsWith(name, '_') ORDER BY position")
}

func schemaFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Each message's values would suggest other types than its schema declares.
func TestTypesComeFromTheSchema(t *testing.T) {
	t.Parallel()
	const avro = `{"type":"record","name":"Node","fields":[{"name":"n","type":"int"},{"name":"note","type":"string","default":"it's é"},
		{"name":"seen","type":["null",{"type":"long","logicalType":"timestamp-micros"}],"default":null},
		{"name":"born","type":{"type":"int","logicalType":"date"},"default":1},
		{"name":"price","type":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}]},
		{"name":"kind","type":{"type":"enum","name":"Kind","symbols":["A","B"]},"default":"B"},
		{"name":"tags","type":{"type":"array","items":"float"},"default":[1.5]},{"name":"counts","type":{"type":"map","values":"long"}},
		{"name":"geo","type":["null",{"type":"record","name":"Geo","fields":[{"name":"city","type":"string"},{"name":"next","type":["null","Geo"]}]}]}]}`
	datum, err := hamba.Marshal(hamba.MustParse(avro), map[string]any{
		"n": 1, "note": "2031-02-03 04:05:06", "seen": nil, "born": 0, "price": nil, "kind": "A", "tags": []any{}, "counts": map[string]any{}, "geo": nil,
	})
	require.NoError(t, err)
	for name, c := range map[string]struct {
		settings testbed.Settings
		message  string
		want     []string
	}{
		"avro": {testbed.Settings{"FORMAT": "avro", "SCHEMA": schemaFile(t, "node.avsc", avro)}, string(datum), []string{
			"n Int32", `note String 'it\'s é'`, "seen Nullable(DateTime64(6, 'UTC'))", "born Date32 '1970-01-02'", "price Nullable(Decimal(9, 2))",
			"kind LowCardinality(String) 'B'", "tags Array(Float32) [1.5]", "counts Map(String, Int64)", "geo Tuple(city Nullable(String), next Nullable(String))",
		}},
		"protobuf": {testbed.Settings{"FORMAT": "protobuf", "SCHEMA": schemaFile(t, "m.proto", `syntax = "proto3"; import "google/protobuf/timestamp.proto";
			message M { int32 n = 1; optional uint64 big = 2; google.protobuf.Timestamp at = 3; repeated string tags = 4; float f = 5; }`)}, "\x08\x01", []string{
			"n Int32", "big Nullable(UInt64)", "at Nullable(DateTime64(9, 'UTC'))", "tags Array(String)", "f Float32",
		}},
		"connect": {testbed.Settings{"ENVELOPE": "connect"}, `{"schema":{"type":"struct","fields":[{"field":"n","type":"int32"},{"field":"note","type":"string"},
			{"field":"at","type":"int64","optional":true,"name":"org.apache.kafka.connect.data.Timestamp","default":1500},{"field":"on","type":"boolean","default":true}]},
			"payload":{"n":1,"note":"10.0.0.1","at":null,"on":false}}`, []string{
			"n Int32", "note String", "at Nullable(DateTime64(3, 'UTC')) '1970-01-01 00:00:01.5'", "on Bool true",
		}},
	} {
		for way, columns := range map[string]string{"CREATE_TABLE": "", "NEW_COLUMNS": "n Int32"} {
			t.Run(name+"/"+way, func(t *testing.T) {
				t.Parallel()
				p := newPipeline(t, columns, c.settings.With(testbed.Settings{way: "true"}))
				p.topic.Send(t, c.message)
				p.run(t, "run")
				require.Equal(t, c.want, p.declared(t))
				require.Equal(t, []string{"1"}, p.rows(t, "SELECT n FROM events"))
			})
		}
	}
}

func TestOnlyAMissingTableIsCreated(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, "", testbed.Settings{"CREATE_TABLE": "true"})
	p.topic.Send(t, `{"n":1}`)
	require.Contains(t, p.run(t, "doctor").Stdout, "the first run will create")
	require.Empty(t, p.rows(t, "SHOW TABLES"))
	p.run(t, "doctor", "--fix")
	p.topic.Send(t, `{"n":2,"more":3}`)
	p.run(t, "run")
	require.Equal(t, []string{"n Int64"}, p.declared(t))
	require.Equal(t, []string{"1", "2"}, p.rows(t, "SELECT n FROM events ORDER BY n"))
}
