// Package cdc_test copies databases through Debezium, and compares each copy with its
// source, value by value.
package cdc_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// contents is a table as text: each row by its key, and each value by its column.
// NULL is left out.
type contents map[string]map[string]string

// mirror is a topic and the pipeline that copies it.
type mirror struct {
	*testing.T
	topic    *testbed.Topic
	db       *testbed.Database
	settings testbed.Settings
}

func newMirror(t *testing.T, topic *testbed.Topic) *mirror {
	db := testbed.SharedClickHouse(t).Database(t)
	return &mirror{t, topic, db, testbed.Settings{
		"KAFKA_BROKERS": testbed.SharedKafka(t).Addr, "TOPICS": topic.Name, "KAFKA_GROUP": db.Name, "CLICKHOUSE_DSN": db.DSN(), "TABLE": "items",
		"ENVELOPE": "debezium", "CREATE_TABLE": "true", "NEW_COLUMNS": "true", "BATCH_INTERVAL": "100ms",
	}}
}

// sluice runs a command, which must end with that code.
func (m *mirror) sluice(code int, args ...string) testbed.Result {
	m.Helper()
	result := testbed.RunSluice(m, m.settings, args...)
	require.Equal(m, code, result.Code, "%s\n%s", result.Stdout, result.Stderr)
	return result
}

// load runs a worker until it has all of the topic, and returns its log.
func (m *mirror) load() string {
	m.Helper()
	worker := testbed.StartSluice(m, m.settings, "run")
	worker.Await(m, "the topic to be loaded", m.caughtUp)
	result := worker.Stop(m)
	require.Zero(m, result.Code, result.Stderr)
	return result.Stderr
}

func (m *mirror) caughtUp() bool {
	return slices.EqualFunc(m.topic.Committed(m, m.settings["KAFKA_GROUP"]), m.topic.Ends(m), func(commit, end int64) bool { return max(commit, 0) == end })
}

// copied reads the copy under FINAL.
func (m *mirror) copied(key string, columns []column) contents {
	spelled := []string{key}
	for _, c := range columns {
		spelled = append(spelled, "toString("+strings.ReplaceAll(c.copy, "?", "`"+c.name+"`")+")")
	}
	return gather(m.T, m.db.Rows(m, "SELECT "+strings.Join(spelled, ", ")+" FROM items FINAL"), columns)
}

func gather(t *testing.T, rows [][]string, columns []column) contents {
	all := contents{}
	for _, row := range rows {
		require.NotContains(t, all, row[0], "a key is there twice")
		all[row[0]] = map[string]string{}
		for i, c := range columns {
			if row[i+1] != `\N` {
				all[row[0]][c.name] = row[i+1]
			}
		}
	}
	return all
}

// requireCopy checks the copy's values and types, and that nothing was set aside.
func (m *mirror) requireCopy(source contents, d dialect) {
	m.Helper()
	require.Empty(m, m.db.Strings(m, "SELECT reason FROM sluice_dead_letters FINAL LIMIT 5"))
	columns := d.finalColumns()
	copied := m.copied(d.key, columns)
	var differences []string
	for key, row := range copied {
		if source[key] == nil {
			differences = append(differences, "only the copy has "+key)
			continue
		}
		for _, c := range columns {
			want, wanted := source[key][c.name]
			if got, found := row[c.name]; got != want || found != wanted {
				differences = append(differences, fmt.Sprintf("%s of %s is %q (%t), not %q (%t)", c.name, key, got, found, want, wanted))
			}
		}
	}
	for key := range maps.Keys(source) {
		if copied[key] == nil {
			differences = append(differences, "the copy lacks "+key)
		}
	}
	require.NotEmpty(m, source)
	require.Empty(m, differences[:min(len(differences), 20)], "%d differences", len(differences))
	types := map[string]string{}
	for _, row := range m.db.Rows(m, "SELECT name, trim(concat(type, ' ', default_kind, ' ', default_expression)) FROM system.columns WHERE database = currentDatabase() AND table = 'items'") {
		types[row[0]] = row[1]
	}
	for _, c := range columns {
		require.Equal(m, c.stored, types[c.name], c.name)
	}
	m.Logf("%d rows of %d values are the same", len(source), len(columns))
}

// dialect is what the tests know of a kind of database.
type dialect struct {
	name    string
	columns []column
	added   column
	// key spells a row's key in the copy.
	key string
}

func (d dialect) finalColumns() []column { return append(slices.Clone(d.columns), d.added) }

var (
	postgres = dialect{"postgresql", postgresColumns, added, "concat(region, toString(id))"}
	mysql    = dialect{"mysql", mysqlColumns, added, "concat(region, toString(id))"}
	mongo    = dialect{"mongodb", mongoColumns, column{"later", "", whole(32), "", "Nullable(Int64)", "?"}, "_id"}
)

// recording is what Debezium wrote to a topic, and what its source then held.
type recording struct {
	Messages []message
	Source   contents
}

type message struct {
	Partition   int32
	TimestampMs int64
	// Value is nil for a tombstone.
	Key, Value *string
	Headers    [][2]string
}

func readRecording(t *testing.T, name string) (r recording) {
	file, err := os.Open("testdata/" + name + ".json.gz")
	require.NoError(t, err)
	defer file.Close()
	text, err := gzip.NewReader(file)
	require.NoError(t, err)
	require.NoError(t, json.NewDecoder(text).Decode(&r))
	return r
}

// edges are the times in the recording of that name, which has each of them in each of
// four columns, in rows numbered from 1.
var edges = []string{
	"2031-02-03 04:05:06", "1970-01-01 00:00:00", "1970-01-01 00:00:01.5", "1969-12-31 23:59:59", "1970-03-01 12:00:00", "1972-06-01 00:00:00", "1950-01-01 00:00:00",
	"0001-01-01 00:00:00", "5500-01-01 00:00:00", "9999-12-31 00:00:00", "20000-01-01 00:00:00", "infinity", "-infinity",
}
