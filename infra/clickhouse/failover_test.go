package clickhouse_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/tests/testbed"
)

// twoWays gives a rig whose DSN has two addresses of one server.
func twoWays(t *testing.T, cfg clickhouse.Config) (r *rig, first, second *testbed.Proxy) {
	t.Helper()
	t.Parallel()
	database := testbed.SharedClickHouse(t).Database(t)
	first, second = testbed.StartProxy(t, database.Server.Addr), testbed.StartProxy(t, database.Server.Addr)
	cfg.DSN = database.DSNVia(first.Addr, second.Addr)
	return rigOn(t, database, cfg, events("n UInt8")), first, second
}

// work makes every kind of call once.
func (r *rig) work(message string) {
	r.t.Helper()
	r.advance()
	r.load(message)
	require.NoError(r.t, r.db.DeadLetters().Write(r.t.Context(), openFence(), []handler.Letter{{Time: time.Now()}}))
	_, err := r.target.Running(r.t.Context())
	require.NoError(r.t, err)
}

func TestFailOverAndBack(t *testing.T) {
	r, first, second := twoWays(t, clickhouse.Config{})
	first.Refuse()
	r.prepare().work(`{"n":1}`)
	shards := r.describe().Routing.Shards

	first.Restore()
	second.Refuse()
	r.work(`{"n":2}`)
	require.Equal(t, shards, r.describe().Routing.Shards)

	first.Refuse()
	_, err := r.target.Probe(t.Context())
	require.ErrorContains(t, as[*handler.AwayError](t, err), first.Addr)
	require.ErrorContains(t, err, second.Addr)

	second.Restore()
	r.work(`{"n":3}`)
	var back atomic.Bool
	first.Restore()
	first.Watch(func([]byte) { back.Store(true) })
	testbed.Eventually(t, "the first address to be used again", func() bool { return len(r.read().Rows) > 0 && back.Load() })
	testbed.RequireSame(t, "events", []int64{1, 2, 3}, r.Ints(t, "SELECT n FROM events"))
}

func TestASilentReplicaIsLeft(t *testing.T) {
	r, first, _ := twoWays(t, clickhouse.Config{Timeout: time.Second})
	eventually := func(call func(context.Context) error) {
		testbed.Eventually(t, "an answer", func() bool {
			err := call(t.Context())
			if err != nil {
				_ = as[*handler.AwayError](t, err)
			}
			return err == nil
		})
	}
	probe := func(ctx context.Context) error {
		_, err := r.target.Probe(ctx)
		return err
	}
	eventually(probe)
	first.Stall()
	eventually(probe)
}

func TestACanceledCallReturnsAtOnce(t *testing.T) {
	r, first, _ := twoWays(t, clickhouse.Config{})
	table := r.describe()
	ctx, cancel := context.WithCancel(t.Context())
	first.Set(testbed.Trap{Pattern: "INSERT INTO", At: testbed.BeforeData, Do: func() {
		cancel()
		<-t.Context().Done()
	}})
	_, err := r.target.Insert(ctx, insertOf(table, "a", r.block(table, `{"n":1}`)))
	require.ErrorIs(t, err, context.Canceled)
}

// The handler must hear of a try whose outcome is unknown: it alone can judge a second.
func TestAnInsertFailsOverOnlyBeforeItsCheck(t *testing.T) {
	r, first, second := twoWays(t, clickhouse.Config{})
	table := r.describe()
	checks := 0
	insert := insertOf(table, "a", r.block(table, `{"n":1}`))
	insert.Check = func(context.Context) error {
		checks++
		return nil
	}
	first.Set(testbed.Trap{Pattern: "INSERT INTO", At: testbed.BeforeReply})
	second.Set(testbed.Trap{Pattern: "INSERT INTO", At: testbed.BeforeDataReply})
	_, err := r.target.Insert(t.Context(), insert)
	require.ErrorContains(t, as[*handler.AwayError](t, err), second.Addr)
	require.Equal(t, 1, checks)

	_, err = r.target.Insert(t.Context(), insert)
	require.NoError(t, err)
	require.Equal(t, []int64{1}, r.Ints(t, "SELECT n FROM events"))
}

func TestAnotherServersTableIsNeverUsed(t *testing.T) {
	t.Parallel()
	ours := testbed.SharedClickHouse(t).Database(t)
	other := testbed.StartClickHouse(t, testbed.ClickHouseOptions{}).NamedDatabase(t, ours.Name)
	// ON CLUSTER gives tables on different servers one UUID.
	ours.Exec(t, events("n UInt8"))
	other.Exec(t, "CREATE TABLE events UUID '"+ours.Value(t, "SELECT uuid FROM system.tables WHERE database = currentDatabase()")+"' (n UInt8) ENGINE = MergeTree ORDER BY tuple()"+window)
	first, second := testbed.StartProxy(t, ours.Server.Addr), testbed.StartProxy(t, other.Server.Addr)
	cfg := clickhouse.Config{DSN: ours.DSNVia(first.Addr, second.Addr)}

	// While the other server is down, nothing shows the mistake.
	second.Refuse()
	r := rigOn(t, ours, cfg).prepare()
	r.work(`{"n":1}`)
	table, read := r.describe(), r.read()

	first.Refuse()
	second.Restore()
	_, insertErr := r.target.Insert(t.Context(), insertOf(table, "a", r.block(table, `{"n":2}`)))
	_, probeErr := r.target.Probe(t.Context())
	_, readErr := r.db.Store().Read(t.Context())
	for _, err := range []error{insertErr, probeErr, readErr, r.db.Store().Swap(t.Context(), swapAfter(read, 1)), r.db.Store().Prepare(t.Context())} {
		require.ErrorContains(t, as[*handler.AwayError](t, err), "is not used in its place")
	}

	// A worker that starts while both answer refuses, in either order.
	first.Restore()
	for _, dsn := range []string{cfg.DSN, ours.DSNVia(second.Addr, first.Addr)} {
		restarted := rigOn(t, ours, clickhouse.Config{DSN: dsn})
		require.ErrorContains(t, as[*handler.ConfigError](t, restarted.db.Store().Prepare(t.Context())), "are different servers")
		require.Contains(t, restarted.refusal(), "is a different table on each")
		require.NotEmpty(t, restarted.doctor(false, clickhouse.Unsafe))
	}
	require.Equal(t, []string{"events"}, other.Strings(t, "SHOW TABLES"))
	require.Zero(t, other.Int(t, "SELECT count() FROM events"))
}
