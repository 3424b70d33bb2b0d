package fleet_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestReloadRestartsOnlyWhatChanged(t *testing.T) {
	r := newRig(t)
	same, changed, removed, added := r.flow("same", 1), r.flow("changed", 2), r.flow("removed", 1), r.flow("added", 1)
	addr := testbed.FreeAddr()
	r.write(same.def(), changed.def("batch_rows: 50", "rate_limit: 200"), removed.def())
	worker := testbed.StartSluice(t, r.fromFile().With(testbed.Settings{"HTTP_ADDR": addr}), "run")
	sendAndAwait(worker, same, changed, removed)

	// At its old rate, the pipeline would still be loading these when the test gave up.
	changed.send(60_000)
	r.write(same.def(), changed.def(), added.def())
	sendAndAwait(worker, same, changed, added)
	require.Zero(t, same.stops(worker))
	require.Equal(t, 1, changed.stops(worker))
	worker.Await(t, "the end of the removed pipeline", func() bool { return !strings.Contains(r.get(addr, "/metrics"), removed.Name) })
	removed.send(5)

	r.write(same.def(), changed.def("batch_rows: lots"))
	r.awaitLog(worker, "the last good ones run on", fmt.Sprintf("pipelines.yaml:%d: SLUICE_BATCH_ROWS", firstPipelineLine+1))
	require.NoError(t, os.Remove(r.path))
	r.awaitLog(worker, "the last good ones run on", "no such file")
	sendAndAwait(worker, same, changed, added)
	require.Contains(t, r.get(addr, "/metrics"), "sluice_definitions_broken 1")
	require.Equal(t, removed.sent-5, removed.rows())

	r.write(same.def(), changed.def(), added.def(), removed.def())
	awaitLoaded(worker, removed)
	require.Contains(t, r.get(addr, "/metrics"), "sluice_definitions_broken 0")
	require.Equal(t, []int{0, 1, 0}, []int{same.stops(worker), changed.stops(worker), added.stops(worker)})
	r.stop(worker)
}

func TestBrokenDefinitionsDoNotStart(t *testing.T) {
	r := newRig(t)
	r.write("a: {topics: a, table: a, batch_rows: 0}", "b: {topics: b, table: b, on_bad_value: shrug}")
	stderr := r.sluice(r.fromFile(), 2, "run").Stderr
	require.Contains(t, stderr, fmt.Sprintf("pipelines.yaml:%d: SLUICE_BATCH_ROWS", firstPipelineLine))
	require.Contains(t, stderr, fmt.Sprintf("pipelines.yaml:%d: SLUICE_ON_BAD_VALUE", firstPipelineLine+1))

	r.write("a: {topics: a, table: a}", "b: {topics: b, table: b}")
	require.Contains(t, r.sluice(r.fromFile(), 2, "run", "--table", "c").Stderr, "would win over the definitions of all pipelines")
	require.Contains(t, r.sluice(r.fromFile(), 2, "run", "--pipeline", "c").Stderr, "Defined are: a, b")
	require.Contains(t, r.sluice(r.fromFile(), 2, "run").Stderr, `pipeline "b": `, "neither has a table")
}

func TestHaltedPipelineStopsNoOther(t *testing.T) {
	r := newRig(t)
	good, halting, tableless := r.flow("good", 1), r.flow("halting", 1), r.topic(testbed.Unique("tableless"), 1)
	halting.Send(t, `{"id":"no number"}`)
	for _, f := range []*flow{good, halting, tableless} {
		f.send(10)
	}
	r.write(good.def(), halting.def("on_bad_value: halt"), tableless.def())

	job := r.sluice(r.fromFile(), 3, "run", "--idle-exit", "1s")
	require.Contains(t, job.Stderr, fmt.Sprintf("pipeline %q: ", halting.Name))
	good.requireLoaded()

	worker := testbed.StartSluice(t, r.fromFile(), "run")
	r.awaitLog(worker, "the pipeline is halted", halting.Name)
	r.awaitLog(worker, "the pipeline failed", tableless.Name)
	tableless.createTable()
	sendAndAwait(worker, good, tableless)
	require.Zero(t, halting.rows())

	r.write(good.def(), halting.def(), tableless.def())
	sendAndAwait(worker, good, halting)
	require.Equal(t, []int64{0}, r.db.Ints(t, "SELECT offset FROM sluice_dead_letters FINAL"))
	require.Zero(t, good.stops(worker))
	r.stop(worker)
}

func TestHungServerStopsNoOther(t *testing.T) {
	r := newRig(t)
	good, hung := r.flow("good", 1), r.flow("hung", 1)
	proxy := testbed.StartProxy(t, testbed.SharedClickHouse(t).Addr)
	var held atomic.Bool
	thaw, release := context.WithCancel(t.Context())
	defer release()
	proxy.Set(testbed.Trap{
		Pattern: `INSERT INTO \S*` + hung.table, At: testbed.BeforeDataReply, Deliver: true,
		Do: func() { held.Store(true); <-thaw.Done() },
	})
	r.write(good.def(), hung.def("insert_deadline: 10m", "clickhouse_dsn: "+strconv.Quote(r.db.DSNVia(proxy.Addr))))
	worker := testbed.StartSluice(t, r.fromFile().With(testbed.Settings{"CONCURRENT_INSERTS": "1"}), "run")

	hung.send(10)
	worker.Await(t, "the insert that hangs", held.Load)
	sendAndAwait(worker, good)
	release()
	sendAndAwait(worker, good, hung)
	r.stop(worker)
}

func TestCommandsTakeSettingsFromTheDefinition(t *testing.T) {
	r := newRig(t)
	a, b := r.flow("a", 1), r.flow("b", 1)
	r.write(a.def("kafka_group: group-"+a.Name), b.def())
	command := func(f *flow, args ...string) string {
		return r.sluice(r.fromFile(), 0, append(args, "--pipeline", f.Name)...).Stdout
	}
	require.Contains(t, r.sluice(r.fromFile(), 2, "pause").Stderr, "say which pipeline is meant")
	a.send(30)
	command(a, "doctor")
	command(a, "backfill", "--from", "earliest")
	a.requireLoaded()

	worker := testbed.StartSluice(t, r.fromFile(), "run")
	sendAndAwait(worker, a, b)
	command(a, "pause")
	a.send(7)
	sendAndAwait(worker, b)
	require.Equal(t, a.sent-7, a.rows())
	require.Contains(t, command(a, "status"), "paused")
	overview := r.sluice(r.fromFile(), 0, "status").Stdout
	require.Regexp(t, a.Name+` +paused +1 +7 `, overview)
	require.Contains(t, overview, b.Name)
	command(a, "resume")

	command(a, "restart")
	r.awaitLog(worker, "restarting the pipeline", a.Name)
	sendAndAwait(worker, a)
	command(a, "audit")

	command(a, "shutdown")
	r.awaitLog(worker, "the pipeline is shut down", a.Name)
	sendAndAwait(worker, b)
	require.Zero(t, b.stops(worker))
	command(b, "shutdown")
	require.Zero(t, worker.Wait(t).Code, "no pipeline is left")
}

func TestPatternSendsEachTopicToItsTable(t *testing.T) {
	r := newRig(t)
	prefix := testbed.Unique("logs")
	first, dotted := r.topic(prefix+"-first", 2), r.topic(prefix+".dotted", 1)
	first.createTable()
	dotted.createTable()
	r.write(fmt.Sprintf("logs: {topics: '^%s[.-]', table: {topic}}", prefix))
	worker := testbed.StartSluice(t, r.fromFile(), "run")
	sendAndAwait(worker, first, dotted)

	late := r.topic(prefix+"-late", 1)
	late.send(10)
	r.awaitLog(worker, "the pipeline failed", "logs:"+late.Name)
	late.createTable()
	sendAndAwait(worker, first, dotted, late)
	require.Zero(t, first.stops(worker))

	r.sluice(r.fromFile(), 0, "audit", "--pipeline", "logs:"+dotted.Name)
	require.Contains(t, r.sluice(r.fromFile(), 2, "pause", "--pipeline", "logs").Stderr, "--pipeline logs:TOPIC")
	require.Contains(t, r.sluice(r.fromFile(), 0, "status").Stdout, "logs:"+late.Name)
	r.stop(worker)

	// The same, where the servers are in variables.
	require.NoError(t, os.WriteFile(r.path, fmt.Appendf(nil, "version: 1\npipelines:\n  logs: {topics: '^%s[.-]', table: {topic}}\n", prefix), 0o600))
	servers := r.fromFile().With(testbed.Settings{"CLICKHOUSE_DSN": r.db.DSN(), "KAFKA_BROKERS": r.kafka.Addr})
	require.Contains(t, r.sluice(servers, 0, "status").Stdout, "logs:"+late.Name)
}

func TestANewTopicDoesNotTakeAnothersGroup(t *testing.T) {
	r := newRig(t)
	prefix := testbed.Unique("cdc")
	old := r.topic(prefix+"-b-orders", 1)
	old.createTable()
	r.write(fmt.Sprintf("cdc: {topics: '^%s-(.)-(.+)', table: '{topic}', kafka_group: '%[1]s.{2}'}", prefix))
	worker := testbed.StartSluice(t, r.fromFile(), "run")
	sendAndAwait(worker, old)

	clashing, other := r.topic(prefix+"-a-orders", 1), r.topic(prefix+"-a-refunds", 1)
	clashing.createTable()
	other.createTable()
	r.awaitLog(worker, "would share the Kafka group", `"pipeline":"cdc:`+clashing.Name)
	sendAndAwait(worker, old, other)
	require.Zero(t, old.stops(worker))
	r.stop(worker)
	require.Positive(t, other.Committed(t, prefix+".refunds")[0])
}

func TestRotatedSecretRestartsItsPipeline(t *testing.T) {
	r := newRig(t)
	server := testbed.StartClickHouse(t, testbed.ClickHouseOptions{Users: []testbed.User{{Name: "loader", Password: "right-password"}}})
	plain, guarded, lacking := r.flow("plain", 1), r.topic(testbed.Unique("guarded"), 1), r.flow("lacking", 1)
	guarded.db = server.Database(t)
	guarded.createTable()
	secret := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(secret, []byte("stale-password\n"), 0o600))
	r.write(plain.def(), lacking.def("clickhouse_password: {env: NOT_SET_ANYWHERE}"),
		guarded.def("clickhouse_dsn: '"+guarded.db.DSN()+"'", "clickhouse_user: loader", "clickhouse_password: {file: "+secret+"}"))

	worker := testbed.StartSluice(t, r.fromFile().With(testbed.Settings{"LOG_LEVEL": "debug"}), "run")
	r.awaitLog(worker, "the pipeline failed", guarded.Name)
	r.awaitLog(worker, "the pipeline failed", lacking.Name, "NOT_SET_ANYWHERE is not set")
	require.NoError(t, os.WriteFile(secret, []byte("right-password\n"), 0o600))
	sendAndAwait(worker, plain, guarded)
	r.stop(worker)
	require.Zero(t, logged(worker, "stale-password")+logged(worker, "right-password"))
}

func TestWorkerFollowsNacos(t *testing.T) {
	bothAPIs(t, func(t *testing.T, n *nacosServer) {
		r := sharedRig(t)
		a, b := r.flow("a", 1), r.flow("b", 1)
		const key = "prod/DEFAULT_GROUP/sluice.yaml"
		addr := testbed.FreeAddr()
		settings := quickly().With(testbed.Settings{
			"NACOS_ADDR": n.addr(), "NACOS_USER": "loader", "NACOS_PASSWORD": nacosPassword, "NACOS_NAMESPACE": "prod",
			"NACOS_DATA_ID": "sluice.yaml", "NACOS_SERVICE": "sluice", "HTTP_ADDR": addr,
		})
		require.Contains(t, r.sluice(settings, 2, "run").Stderr, "Nacos has no configuration")

		n.publish(key, r.document(a.def()))
		worker := testbed.StartSluice(t, settings, "run")
		sendAndAwait(worker, a)
		worker.Await(t, "the registration", func() bool { return len(n.listed()) > 0 })
		require.Equal(t, []string{"prod/DEFAULT_GROUP/sluice " + addr}, n.listed())

		n.publish(key, r.document(a.def("topcis: b")))
		r.awaitLog(worker, "the last good ones run on", fmt.Sprintf("nacos:DEFAULT_GROUP/sluice.yaml:%d", firstPipelineLine))
		n.with(func() { n.status = 503 })
		r.awaitLog(worker, "the last good ones run on", "nacos is not available")
		sendAndAwait(worker, a)

		n.publish(key, r.document(a.def(), b.def()))
		n.with(func() { n.status = 0 })
		sendAndAwait(worker, a, b)
		require.Zero(t, a.stops(worker))
		r.sluice(settings, 0, "audit", "--pipeline", b.Name)
		r.stop(worker)
		require.Empty(t, n.listed())
		require.Zero(t, logged(worker, nacosPassword)+logged(worker, "token-1"))
	})
}
