// Package e2e runs the real binary against a real broker and a real ClickHouse.
//
// The binary has no hook for tests. A proxy holds its traffic at a [testbed.Moment] of a chosen
// statement, and then cuts the connection or signals the process.
package e2e

import (
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// TestMain runs more tests at once than there are cores, since they mostly wait. -parallel still overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

const (
	windowSetting   = " SETTINGS non_replicated_deduplication_window = 1000"
	positionColumns = "_topic LowCardinality(String), _partition Int32, _offset Int64, _row UInt32, _batch UInt64"
)

// What sluice's statements look like on the wire.
const (
	swapQuery    = `INSERT INTO \S*sluice_offsets`
	lettersQuery = `INSERT INTO \S*sluice_dead_letters`
	rowsQuery    = `INSERT INTO \S*events`
)

// evidenceSchema is a table that can show which rows of a batch it has.
func evidenceSchema() []string {
	return []string{"CREATE TABLE events (id Int64, n UInt8, " + positionColumns + ") ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id" + windowSetting}
}

// viewSchema is a table that cannot, so only tokens keep it and its view's target right.
func viewSchema() []string {
	return append(evidenceSchema(), copyView("id")...)
}

// copyView makes a table of ids that a view fills from events.
func copyView(id string) []string {
	return []string{
		"CREATE TABLE copies (id Int64) ENGINE = MergeTree ORDER BY id" + windowSetting,
		"CREATE MATERIALIZED VIEW to_copies TO copies AS SELECT " + id + " AS id FROM events",
	}
}

// rig is one pipeline: a topic of three partitions, a table named events, and what should be in that.
type rig struct {
	t        *testing.T
	kafka    *testbed.Kafka
	topic    *testbed.Topic
	db       *testbed.Database
	settings testbed.Settings
	// binary is the program that start, sluice and trapped run, where that is not today's.
	binary string

	// good holds the ids that should be in the table, and bad the messages that should be dead letters.
	good []int64
	bad  []string
	last int64
}

// newRig makes the test parallel, and sets up a pipeline on the shared servers.
func newRig(t *testing.T, schema ...string) *rig {
	t.Helper()
	t.Parallel()
	return newRigOn(t, testbed.SharedKafka(t), testbed.SharedClickHouse(t), schema...)
}

func newRigOn(t *testing.T, kafka *testbed.Kafka, clickhouse *testbed.ClickHouse, schema ...string) *rig {
	t.Helper()
	r := &rig{t: t, kafka: kafka, topic: kafka.Topic(t, 3), db: clickhouse.Database(t)}
	r.db.Exec(t, schema...)
	r.settings = testbed.Settings{
		"KAFKA_BROKERS": kafka.Addr, "TOPICS": r.topic.Name, "CLICKHOUSE_DSN": r.db.DSN(), "TABLE": "events",
		"BATCH_INTERVAL": "100ms", "LOG_FORMAT": "text",
		"RDKAFKA_SESSION_TIMEOUT_MS": "3000", "RDKAFKA_HEARTBEAT_INTERVAL_MS": "300",
	}
	return r
}

// set changes settings for every later process. Its arguments are names and values in turn.
func (r *rig) set(pairs ...string) {
	more := testbed.Settings{}
	for pair := range slices.Chunk(pairs, 2) {
		more[pair[0]] = pair[1]
	}
	r.settings = r.settings.With(more)
}

func (r *rig) group() string { return "sluice." + r.db.Name + ".events" }

// event returns a message with a new id, which the table is not yet expected to hold.
func (r *rig) event(n int) (int64, string) {
	r.last++
	return r.last, fmt.Sprintf(`{"id":%d,"n":%d}`, r.last, n)
}

// unwanted returns good messages that must not reach the table.
func (r *rig) unwanted(count int) []*testbed.Record {
	values := make([]string, count)
	for i := range values {
		_, values[i] = r.event(1)
	}
	return r.topic.Records(values...)
}

// wanted returns good messages that must reach the table.
func (r *rig) wanted(count int) []*testbed.Record {
	r.good = append(r.good, testbed.Sequence(r.last+1, r.last+1+int64(count))...)
	return r.unwanted(count)
}

// send produces good messages, and returns their ids.
func (r *rig) send(count int) []int64 {
	r.t.Helper()
	r.topic.Produce(r.t, r.wanted(count)...)
	return slices.Clone(r.good[len(r.good)-count:])
}

// sendBad produces messages whose n is too large for a UInt8, and returns their ids.
func (r *rig) sendBad(count int) []int64 {
	r.t.Helper()
	ids, values := make([]int64, count), make([]string, count)
	for i := range values {
		ids[i], values[i] = r.event(300)
	}
	r.topic.Send(r.t, values...)
	r.bad = append(r.bad, values...)
	return ids
}

// giveUp says that these ids should not be in the table after all.
func (r *rig) giveUp(ids ...int64) {
	r.good = slices.DeleteFunc(r.good, func(id int64) bool { return slices.Contains(ids, id) })
}

func (r *rig) launch(settings testbed.Settings, args ...string) *testbed.Process {
	r.t.Helper()
	if r.binary == "" {
		return testbed.StartSluice(r.t, settings, args...)
	}
	cmd := exec.Command(r.binary, args...)
	cmd.Env = settings.Environ()
	return testbed.StartProcess(r.t, cmd)
}

// start starts a worker that runs until it is stopped.
func (r *rig) start() *testbed.Process {
	r.t.Helper()
	return r.launch(r.settings)
}

// sluice runs a command, requires its exit code, and returns all that it wrote. A worker exits once it is idle.
func (r *rig) sluice(code int, args ...string) string {
	r.t.Helper()
	result := r.launch(testbed.Settings{"IDLE_EXIT": "300ms"}.With(r.settings), args...).Wait(r.t)
	require.Equal(r.t, code, result.Code, "the exit code of sluice %s", strings.Join(args, " "))
	return result.Stdout + result.Stderr
}

// load runs a worker until it is idle, and checks the outcome.
func (r *rig) load() {
	r.t.Helper()
	r.sluice(0, "run")
	r.verify()
}

// stop ends a worker with SIGTERM, and requires exit code 0.
func (r *rig) stop(worker *testbed.Process) {
	r.t.Helper()
	require.Equal(r.t, 0, worker.Stop(r.t).Code, "the exit code after SIGTERM")
}

// awaitCaughtUp waits until the group shows no lag, which it does only once batches have finished.
func (r *rig) awaitCaughtUp(worker *testbed.Process) {
	r.t.Helper()
	worker.Await(r.t, "a lag of 0", func() bool { return slices.Equal(r.topic.Ends(r.t), r.topic.Committed(r.t, r.group())) })
}

// awaitMembers waits until the group has settled with so many members.
func (r *rig) awaitMembers(count int) {
	r.t.Helper()
	admin := r.kafka.Admin(r.t)
	testbed.Eventually(r.t, strconv.Itoa(count)+" members", func() bool {
		groups, err := admin.DescribeGroups(r.t.Context(), r.group())
		group := groups[r.group()]
		return err == nil && len(group.Members) == count && (count == 0 || group.State == "Stable")
	})
}

// verify compares identities in the table, in copies if there is such a table, and in the dead letters.
func (r *rig) verify() {
	r.t.Helper()
	for _, table := range r.db.Strings(r.t, "SELECT name FROM system.tables WHERE database = currentDatabase() AND name IN ('events', 'copies') AND engine != 'Null'") {
		testbed.RequireSame(r.t, table, r.good, r.ids(table))
	}
	testbed.RequireSame(r.t, "the dead letters", r.bad, r.db.Strings(r.t, "SELECT value FROM sluice_dead_letters FINAL WHERE loaded_by = 0"))
}

// ids leaves out negative ones, which are other writers'.
func (r *rig) ids(table string) []int64 {
	r.t.Helper()
	return r.db.Ints(r.t, "SELECT id FROM "+table+" WHERE id >= 0")
}

// proxied returns a proxy to ClickHouse, and settings that go through it.
func (r *rig) proxied() (*testbed.Proxy, testbed.Settings) {
	r.t.Helper()
	proxy := testbed.StartProxy(r.t, r.db.Server.Addr)
	return proxy, r.settings.With(testbed.Settings{"CLICKHOUSE_DSN": r.db.DSNVia(proxy.Addr)})
}

// trapped starts a process behind a proxy, and returns once the trap has sprung and do has run on the process.
func (r *rig) trapped(trap testbed.Trap, do func(*testbed.Process), args ...string) *testbed.Process {
	r.t.Helper()
	proxy, settings := r.proxied()
	started := make(chan *testbed.Process, 1)
	trap.Do = func() { do(<-started) }
	sprung := proxy.Set(trap)
	process := r.launch(settings, args...)
	started <- process
	r.awaitSprung(process, sprung)
	return process
}

// awaitSprung allows for a trap that kills the process.
func (r *rig) awaitSprung(process *testbed.Process, sprung <-chan struct{}) {
	r.t.Helper()
	process.Await(r.t, "the trap to spring", func() bool {
		if process.Exited() && process.State().ExitCode() == -1 {
			return true
		}
		select {
		case <-sprung:
			return true
		default:
			return false
		}
	})
}

// killAt runs a process until it reaches the trap, and kills it there.
func (r *rig) killAt(trap testbed.Trap, args ...string) {
	r.t.Helper()
	r.trapped(trap, (*testbed.Process).Kill, args...)
}

// pending produces good messages, and leaves them in one batch whose worker was killed at that moment of its insert.
func (r *rig) pending(count int, at testbed.Moment) []int64 {
	r.t.Helper()
	ids := r.send(count)
	r.asOneBatch(count, func() { r.killAt(testbed.Trap{Pattern: rowsQuery, At: at}) })
	if at == testbed.BeforeDataReply {
		testbed.Eventually(r.t, "the rows to land", func() bool { return len(r.ids("events")) == len(r.good) })
	}
	return ids
}

// asOneBatch makes the workers that do starts wait for so many records, and take them as one batch.
func (r *rig) asOneBatch(records int, do func()) {
	r.t.Helper()
	before := r.settings
	defer func() { r.settings = before }()
	r.set("BATCH_ROWS", strconv.Itoa(records), "BATCH_INTERVAL", "1m")
	do()
}

// flood keeps producing, until the function that it returns is called.
func (r *rig) flood() (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-quit:
				return
			case <-time.After(40 * time.Millisecond):
				r.send(30)
			}
		}
	}()
	stop = sync.OnceFunc(func() {
		close(quit)
		<-done
	})
	r.t.Cleanup(stop)
	return stop
}

// awaitProgress waits until the table has grown.
func (r *rig) awaitProgress(worker *testbed.Process) {
	r.t.Helper()
	const query = "SELECT count() FROM events"
	before := r.db.Int(r.t, query)
	worker.Await(r.t, "more rows", func() bool { return r.db.Int(r.t, query) > before })
}
