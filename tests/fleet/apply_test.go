package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// storedNames reads the latest revision as docs/tables.md says to.
func (r *rig) storedNames() []string {
	return r.db.Strings(r.t, "SELECT p.name FROM (SELECT pipelines FROM sluice_definitions ORDER BY revision DESC LIMIT 1) ARRAY JOIN pipelines AS p ORDER BY 1")
}

func TestWorkerNeedsOnlyTheDSN(t *testing.T) {
	r := newRig(t)
	a, b := r.flow("a", 1), r.topic(testbed.Unique("b"), 1)
	// The DSN that finds the definitions must not redirect a pipeline with a target of its own.
	b.db = r.db.Server.Database(t)
	b.createTable()
	elsewhere := "clickhouse_dsn: '" + b.db.DSN() + "'"
	require.Contains(t, r.sluice(r.fromStore(), 2, "run").Stderr, "sluice apply FILE")

	r.write(a.def("batch_rows: 7"))
	require.Contains(t, r.sluice(r.fromStore(), 0, "apply", r.path, "--dry-run").Stdout, "+ "+a.Name)
	require.Contains(t, r.sluice(nil, 0, "apply", r.path).Stdout, "Stored revision 1.", "the file's own DSN serves")
	require.Contains(t, r.sluice(r.fromStore(), 0, "apply", r.path).Stdout, "No difference from revision 1.")
	worker := testbed.StartSluice(t, r.fromStore(), "run")
	sendAndAwait(worker, a)

	r.write(b.def(elsewhere))
	r.sluice(r.fromStore(), 0, "apply", r.path)
	sendAndAwait(worker, a, b)
	require.Zero(t, a.stops(worker))
	require.Equal(t, []string{a.Name, b.Name}, r.storedNames())
	r.sluice(r.fromStore(), 0, "audit", "--pipeline", b.Name)
	require.Contains(t, r.sluice(r.fromStore(), 0, "status").Stdout, b.Name)

	r.write(a.def("batch_rows: 0"))
	require.Contains(t, r.sluice(r.fromStore(), 2, "apply", r.path).Stderr, fmt.Sprintf("pipelines.yaml:%d: ", firstPipelineLine))
	r.write(a.def("batch_rows: 9"))
	require.Equal(t, fmt.Sprintf("~ %s\n    - batch_rows: 7\n    + batch_rows: 9\n- %s (its progress and its rows stay)\nStored revision 3.\n", a.Name, b.Name),
		r.sluice(r.fromStore(), 0, "apply", r.path, "--prune").Stdout)
	worker.Await(t, "both to stop", func() bool { return a.stops(worker) == 1 && b.stops(worker) == 1 })
	sendAndAwait(worker, a)

	r.sluice(r.fromStore(), 2, "pipelines", "remove", b.Name)
	r.sluice(r.fromStore(), 0, "pipelines", "remove", a.Name)
	require.Contains(t, r.sluice(r.fromStore(), 0, "pipelines").Stdout, "No pipeline is defined.")
	worker.Await(t, "the last to stop", func() bool { return a.stops(worker) == 2 })

	back := testbed.SluiceCommand(t, r.fromStore(), "apply", "--prune", "-")
	back.Stdin = strings.NewReader(r.sluice(r.fromStore(), 0, "pipelines", "--revision", "2", "--yaml").Stdout)
	require.Zero(t, testbed.StartProcess(t, back).Wait(t).Code)
	sendAndAwait(worker, a, b)
	require.Equal(t, "1", r.db.Value(t, "SELECT uniqExact(document) FROM sluice_definitions WHERE revision IN (2, 5)"))
	require.Regexp(t, `4 .*removed `+a.Name, r.sluice(r.fromStore(), 0, "pipelines", "revisions").Stdout)
	r.stop(worker)
}

func TestAppliesAtOnceLoseNone(t *testing.T) {
	r := newRig(t)
	const applies = 8
	var names []string
	var running []*testbed.Process
	for i := range applies {
		name := fmt.Sprint("p", i)
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, []byte(r.document(fmt.Sprintf("%s: {topics: %[1]s, table: t}", name))), 0o600))
		names, running = append(names, name), append(running, testbed.StartSluice(t, r.fromStore(), "apply", path))
	}
	for _, apply := range running {
		result := apply.Wait(t)
		require.Zero(t, result.Code, result.Stderr)
	}
	require.Equal(t, names, r.storedNames())
	testbed.RequireSame(t, "revisions", testbed.Sequence(1, applies+1), r.db.Ints(t, "SELECT revision FROM sluice_definitions"))
}

func TestApplyStoresOnceWhenItsReplyIsLost(t *testing.T) {
	r := newRig(t)
	proxy := testbed.StartProxy(t, r.db.Server.Addr)
	sprung := proxy.Set(testbed.Trap{Pattern: `INSERT INTO \S*sluice_definitions`, At: testbed.BeforeReply})
	// The text needs escapes, and is larger than the server's usual bound on a query.
	transform := `SELECT 'it''s \\ ` + "`" + strings.Repeat("é", 200_000) + `' AS text FROM input`
	r.write("a:\n    topics: a\n    table: a\n    clickhouse_password: {env: HOME}\n    transform: |-\n      " + transform)
	require.Contains(t, r.sluice(testbed.Settings{"CLICKHOUSE_DSN": r.db.DSNVia(proxy.Addr)}, 0, "apply", r.path).Stdout, "Stored revision 1.")
	<-sprung
	require.Equal(t, [][]string{{transform, `{"env":"HOME"}`}},
		r.db.Rows(t, "SELECT JSONExtractString(pipelines[1].settings, 'transform'), JSONExtractRaw(pipelines[1].settings, 'clickhouse_password') FROM sluice_definitions"))
}

func TestStoredDefinitionWinsOverTheFileAndVariablesOverBoth(t *testing.T) {
	r := newRig(t)
	a := r.flow("a", 1)
	r.write(a.def("batch_rows: 10"))
	r.sluice(r.fromStore(), 0, "apply", r.path)
	r.write(a.def("batch_rows: 30"))
	largestBatch := func(settings testbed.Settings) int64 {
		first := a.sent
		a.send(100)
		r.sluice(settings.With(testbed.Settings{"IDLE_EXIT": "1s"}), 0, "run")
		a.requireLoaded()
		return r.db.Int(t, fmt.Sprintf("SELECT max(n) FROM (SELECT count() AS n FROM %s WHERE id >= %d GROUP BY _batch)", a.table, first))
	}
	both := r.fromStore().With(testbed.Settings{"CONFIG": r.path, "CONFIG_STORED": "true"})
	require.EqualValues(t, 30, largestBatch(r.fromFile()))
	require.EqualValues(t, 10, largestBatch(both))
	require.EqualValues(t, 20, largestBatch(both.With(testbed.Settings{"BATCH_ROWS": "20"})))
}
