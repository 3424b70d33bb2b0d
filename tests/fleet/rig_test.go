// Package fleet_test runs many pipelines with the real binary, and checks
// routing against ClickHouse's own.
package fleet_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// rig is a database, a broker, and a file of definitions.
type rig struct {
	t     testing.TB
	db    *testbed.Database
	kafka *testbed.Kafka
	path  string
}

// newRig is sharedRig, for a test that runs beside others.
func newRig(t *testing.T) *rig {
	t.Parallel()
	return sharedRig(t)
}

func sharedRig(t testing.TB) *rig {
	return &rig{t, testbed.SharedClickHouse(t).Database(t), testbed.SharedKafka(t), filepath.Join(t.TempDir(), "pipelines.yaml")}
}

// flow is a topic and its table. The topic's name is also the pipeline's, since groups are shared.
type flow struct {
	*testbed.Topic
	rig   *rig
	db    *testbed.Database
	table string
	sent  int64
}

func (r *rig) flow(name string, partitions int) *flow {
	f := r.topic(testbed.Unique(name), partitions)
	f.createTable()
	return f
}

func (r *rig) topic(name string, partitions int) *flow {
	return &flow{Topic: r.kafka.NamedTopic(r.t, name, partitions), rig: r, db: r.db, table: name}
}

func (f *flow) createTable() {
	f.db.Exec(f.rig.t, "CREATE TABLE `"+f.table+"` (id Int64, text String, _topic String, _partition Int32, _offset Int64, _batch UInt64, "+
		"_timestamp DateTime64(3), loaded DateTime64(3) MATERIALIZED now64(3)) "+
		"ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000")
}

// send produces the next n ids.
func (f *flow) send(n int) { f.sendText(n, "x") }

func (f *flow) sendText(n int, text string) {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprintf(`{"id":%d,"text":%q}`, f.sent, text)
		f.sent++
	}
	f.Send(f.rig.t, values...)
}

func (f *flow) rows() int64 { return f.db.Int(f.rig.t, "SELECT count() FROM `"+f.table+"`") }

// requireLoaded checks that each id that was sent is there once.
func (f *flow) requireLoaded() {
	f.rig.t.Helper()
	testbed.RequireSame(f.rig.t, f.table, testbed.Sequence(0, f.sent), f.db.Ints(f.rig.t, "SELECT id FROM `"+f.table+"`"))
}

// awaitLoaded waits for the worker to load all that was sent.
func awaitLoaded(worker *testbed.Process, flows ...*flow) {
	for _, f := range flows {
		f.rig.t.Helper()
		worker.Await(f.rig.t, "the rows of "+f.table, func() bool { return f.rows() >= f.sent })
		f.requireLoaded()
	}
}

// sendAndAwait shows that the pipelines are running.
func sendAndAwait(worker *testbed.Process, flows ...*flow) {
	for _, f := range flows {
		f.rig.t.Helper()
		f.send(20)
	}
	awaitLoaded(worker, flows...)
}

// def is the flow's definition, on one line, with more settings as "key: value".
func (f *flow) def(more ...string) string {
	return fmt.Sprintf("%s: {topics: %[1]s, table: %s, %s}", f.Name, f.table, strings.Join(more, ", "))
}

// firstPipelineLine is where document puts its first pipeline.
const firstPipelineLine = 6

func (r *rig) document(pipelines ...string) string {
	return fmt.Sprintf("version: 1\ndefaults: {batch_interval: 100ms, rdkafka_heartbeat_interval_ms: 300}\n"+
		"kafka: {main: {brokers: %q}}\nclickhouse: {main: {dsn: %q}}\npipelines:\n  %s\n", r.kafka.Addr, r.db.DSN(), strings.Join(pipelines, "\n  "))
}

func (r *rig) write(pipelines ...string) {
	require.NoError(r.t, os.WriteFile(r.path, []byte(r.document(pipelines...)), 0o600))
}

func quickly() testbed.Settings {
	return testbed.Settings{"RELOAD_INTERVAL": "200ms", "LOG_FORMAT": "json"}
}

func (r *rig) fromFile() testbed.Settings { return quickly().With(testbed.Settings{"CONFIG": r.path}) }

func (r *rig) fromStore() testbed.Settings {
	return quickly().With(testbed.Settings{"CLICKHOUSE_DSN": r.db.DSN()})
}

// sluice runs a command to its end, which must have that exit code.
func (r *rig) sluice(settings testbed.Settings, code int, args ...string) testbed.Result {
	r.t.Helper()
	result := testbed.RunSluice(r.t, settings.With(testbed.Settings{"LOG_FORMAT": "text"}), args...)
	require.Equal(r.t, code, result.Code, "%v\n%s\n%s", args, result.Stdout, result.Stderr)
	return result
}

func (r *rig) stop(worker *testbed.Process) {
	r.t.Helper()
	result := worker.Stop(r.t)
	require.Zero(r.t, result.Code, result.Stderr)
}

// logged counts the worker's log lines that hold all of the parts.
func logged(worker *testbed.Process, parts ...string) (n int) {
	for line := range strings.Lines(worker.Stderr()) {
		all := true
		for _, part := range parts {
			all = all && strings.Contains(line, part)
		}
		if all {
			n++
		}
	}
	return n
}

func (r *rig) awaitLog(worker *testbed.Process, parts ...string) {
	r.t.Helper()
	worker.Await(r.t, fmt.Sprint("a log line with ", parts), func() bool { return logged(worker, parts...) > 0 })
}

// stops counts the times that the worker stopped a run of the pipeline.
func (f *flow) stops(worker *testbed.Process) int { return logged(worker, `"stopping"`, f.Name) }

func (r *rig) get(addr, path string) string {
	reply, err := http.Get("http://" + addr + path)
	require.NoError(r.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(r.t, err)
	return string(body)
}
